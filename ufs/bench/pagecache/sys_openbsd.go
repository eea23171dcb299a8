package pagecache

import "os"

// OpenBSD has neither posix_fadvise nor mincore.

func drop(*os.File) error { return nil }

func residentPages(*os.File, int64) (int64, error) { return 0, errHidden }
