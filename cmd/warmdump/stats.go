package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// writeStats writes the --stats file, if one was asked for. It refuses to overwrite a volume or an archive: if the user
// forgets the file's name, the flag takes the next argument, which is often the source.
func (f *cacheFlags) writeStats(stats any) error {
	if f.stats == "" {
		return nil
	}
	if isDeviceOrBinary(f.stats) {
		return fmt.Errorf("%s is a device or a binary file", f.stats)
	}
	data, err := json.MarshalIndent(stats, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(f.stats, append(data, '\n'), 0o644)
}

// isDeviceOrBinary reports whether path is a device, other than /dev/null or an open descriptor, or a file with a NUL
// byte near its start.
func isDeviceOrBinary(path string) bool {
	info, err := os.Stat(path)
	if err != nil || path == os.DevNull || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") {
		return false
	}
	if !info.Mode().IsRegular() {
		return info.Mode()&fs.ModeDevice != 0
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return bytes.IndexByte(head, 0) >= 0
}
