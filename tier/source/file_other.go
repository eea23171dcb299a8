//go:build !freebsd

package source

// IsSnapshot reports whether this is a snapshot file, which only FreeBSD has.
func (f *File) IsSnapshot() bool { return false }
