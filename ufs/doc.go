// Package ufs parses the on-disk structures of UFS1 and UFS2 volumes in either byte order:
// superblocks, cylinder groups, inodes, block maps, directories and extended attributes.
//
// Only ReadSuperblock does I/O. Everything else says where a structure lies and parses the bytes that it is
// given, so the caller decides how reads are batched and cached. No input makes the package panic.
package ufs
