package mount

// RawPrefix starts the cache's name for a raw source, to keep the source's blocks apart from its files.
const RawPrefix = "raw:"
