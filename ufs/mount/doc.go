// Package mount lets any program read a source through the cache, by FUSE on Linux and FreeBSD.
// [Tree] shows a volume's files, and [Raw] shows a source's bytes as one file.
//
// A mount is read-only and shows one state of its source. Once the source has
// changed, requests fail with ESTALE.
package mount

// RawPrefix starts the cache's name for a raw source, to keep the source's blocks apart from its files.
const RawPrefix = "raw:"
