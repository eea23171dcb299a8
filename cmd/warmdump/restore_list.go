package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/restore"
)

// fileTypes gives each type's letter in ls -l and its name in JSON.
var fileTypes = map[ufs.Mode]struct {
	letter byte
	name   string
}{
	ufs.TypeFile: {'-', "file"}, ufs.TypeDir: {'d', "directory"}, ufs.TypeSymlink: {'l', "symlink"},
	ufs.TypeChar: {'c', "char"}, ufs.TypeBlock: {'b', "block"}, ufs.TypeFIFO: {'p', "fifo"},
	ufs.TypeSocket: {'s', "socket"}, ufs.TypeWhiteout: {'w', "whiteout"},
}

func listChain(cmd *cobra.Command, chain restore.Options, paths []string, asJSON bool) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	each := func(item *restore.Item) error { return writeLongItem(out, item) }
	opening := "["
	if asJSON {
		each = func(item *restore.Item) error {
			object, err := json.Marshal(newListedItem(item))
			if err == nil {
				_, err = fmt.Fprintf(out, "%s\n%s", opening, object)
			}
			opening = ","
			return err
		}
	}
	err := restore.List(cmd.Context(), chain, paths, each)
	if asJSON && opening == "," {
		fmt.Fprintln(out, "\n]")
	} else if asJSON && err == nil {
		fmt.Fprintln(out, "[]")
	}
	return cmp.Or(out.Flush(), err)
}

func writeLongItem(w io.Writer, item *restore.Item) error {
	size, name := strconv.FormatInt(item.Size, 10), item.Path
	switch item.Mode.Type() {
	case ufs.TypeChar, ufs.TypeBlock:
		size = fmt.Sprintf("%d, %d", item.Major, item.Minor)
	case ufs.TypeSymlink:
		name += " -> " + item.Target
	}
	_, err := fmt.Fprintf(w, "%s %3d %5d %5d %10s %s %s\n", longMode(item.Mode), item.Links, item.UID, item.GID,
		size, item.Mtime.Time().Format(time.DateTime), display.Text(name))
	return err
}

// longMode formats a mode as ls -l does.
func longMode(mode ufs.Mode) []byte {
	text := append([]byte{fileTypes[mode.Type()].letter}, "rwxrwxrwx"...)
	for i := range 9 {
		if mode&(0o400>>i) == 0 {
			text[1+i] = '-'
		}
	}
	// The setuid, setgid and sticky bits each replace an execute letter, with a capital if that bit is clear.
	for i, letters := range [...]string{"Ss", "Ss", "Tt"} {
		if mode&(0o4000>>i) != 0 {
			text[3+3*i] = letters[mode>>(6-3*i)&1]
		}
	}
	return text
}

// listedItem is one object of restore --list --json.
type listedItem struct {
	Path       string     `json:"path"`
	RawPath    []byte     `json:"path_base64,omitempty"`
	Type       string     `json:"type"`
	Inode      ufs.Ino    `json:"inode"`
	Mode       string     `json:"mode"`
	Links      int32      `json:"links"`
	UID        uint32     `json:"uid"`
	GID        uint32     `json:"gid"`
	Size       int64      `json:"size"`
	Mtime      string     `json:"mtime"`
	Flags      uint32     `json:"flags,omitempty"`
	Target     string     `json:"target,omitempty"`
	RawTarget  []byte     `json:"target_base64,omitempty"`
	Device     *[2]uint32 `json:"device,omitempty"`
	Attributes []string   `json:"attributes,omitempty"`
}

func newListedItem(item *restore.Item) listedItem {
	l := listedItem{
		Type: fileTypes[item.Mode.Type()].name, Inode: item.Ino, Mode: fmt.Sprintf("%04o", item.Mode.Perm()),
		Links: item.Links, UID: item.UID, GID: item.GID, Size: item.Size,
		Mtime: item.Mtime.Time().UTC().Format(time.RFC3339Nano), Flags: item.Flags, Attributes: item.Attributes,
	}
	l.Path, l.RawPath = jsonName(item.Path)
	l.Target, l.RawTarget = jsonName(item.Target)
	if t := item.Mode.Type(); t == ufs.TypeChar || t == ufs.TypeBlock {
		l.Device = &[2]uint32{item.Major, item.Minor}
	}
	return l
}

// jsonName returns a name as text. If the name is not UTF-8, the text is escaped and the raw bytes are returned too.
func jsonName(name string) (text string, raw []byte) {
	if utf8.ValidString(name) {
		return name, nil
	}
	return display.Text(name), []byte(name)
}
