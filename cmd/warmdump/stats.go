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

// writeStats spares a volume or an archive: with its file name forgotten,
// --stats takes the source for it.
func (f *cacheFlags) writeStats(stats any) error {
	if f.stats == "" {
		return nil
	}
	if holdsData(f.stats) {
		return fmt.Errorf("%s is a device or a binary file", f.stats)
	}
	data, err := json.MarshalIndent(stats, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(f.stats, append(data, '\n'), 0o644)
}

func holdsData(path string) bool {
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
