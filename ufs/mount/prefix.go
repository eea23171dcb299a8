package mount

// RawPrefix keeps a source's raw blocks apart from its files in the cache.
const RawPrefix = "raw:"
