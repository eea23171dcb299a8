package ufstest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
)

// Row describes one path, with the same columns as the listings.
type Row struct {
	Path                  string // Path is "." or like "./a/b", and has been through Escape.
	Type                  string // Type is one of f, d, l, c, b, p and s.
	Mode, UID, GID, Links string
	Size                  string // Size is "-" for a directory.
	Mtime                 string // Mtime is in whole seconds.
	Content               string // Content is a file's Digest, a symlink's target, a device's "major,minor", or "-".
}

// Manifest is a tree's rows, sorted by path.
type Manifest []Row

// Column names a field of Row that Diff can ignore.
type Column int

// These are the columns that follow the path.
const (
	Type Column = iota
	Mode
	UID
	GID
	Links
	Size
	Mtime
	Content
)

var columnNames = [...]string{"type", "mode", "uid", "gid", "nlink", "size", "mtime", "content"}

func (r Row) columns() [len(columnNames)]string {
	return [...]string{r.Type, r.Mode, r.UID, r.GID, r.Links, r.Size, r.Mtime, r.Content}
}

var typeLetters = map[ufs.Mode]string{
	ufs.TypeFile: "f", ufs.TypeDir: "d", ufs.TypeSymlink: "l", ufs.TypeChar: "c",
	ufs.TypeBlock: "b", ufs.TypeFIFO: "p", ufs.TypeSocket: "s",
}

// NewRow describes a file. The content is a regular file's Digest or a symlink's target. NewRow escapes it and the path.
func NewRow(path string, a *ufs.Attr, content string) Row {
	r := Row{
		Path: Escape(path), Type: typeLetters[a.Mode.Type()], Mode: fmt.Sprintf("%04o", a.Mode.Perm()),
		UID: fmt.Sprint(a.UID), GID: fmt.Sprint(a.GID), Links: fmt.Sprint(a.Links),
		Size: strconv.FormatInt(a.Size, 10), Mtime: strconv.FormatInt(a.Mtime.Sec, 10), Content: "-",
	}
	switch a.Mode.Type() {
	case ufs.TypeDir:
		r.Size = "-"
	case ufs.TypeFile, ufs.TypeSymlink:
		r.Content = Escape(content)
	case ufs.TypeChar, ufs.TypeBlock:
		major, minor := ufs.DeviceNumbers(a.Rdev)
		r.Content = fmt.Sprintf("%d,%d", major, minor)
	}
	return r
}

// Escape writes backslashes and bytes outside printable ASCII as \xNN.
func Escape(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\\' {
			fmt.Fprintf(&b, `\x%02x`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// ParseManifest reads a listing: a header line, then tab-separated rows.
func ParseManifest(t testing.TB, text string) (m Manifest) {
	t.Helper()
	_, text, _ = strings.Cut(text, "\n")
	for line := range strings.Lines(text) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(f) != 1+len(columnNames) {
			t.Fatalf("not a row of a listing: %q", line)
		}
		m = append(m, Row{f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8]})
	}
	return m
}

// Sorted sorts m by path, and returns it.
func (m Manifest) Sorted() Manifest {
	slices.SortFunc(m, func(a, b Row) int { return strings.Compare(a.Path, b.Path) })
	return m
}

// Without returns a copy of m that lacks the rows for which drop is true.
func (m Manifest) Without(drop func(Row) bool) Manifest {
	return slices.DeleteFunc(slices.Clone(m), drop)
}

// Diff describes how got differs from m, in a few lines; it is empty if they agree.
// If m gives no digest for a file, any content matches.
func (m Manifest) Diff(got Manifest, ignore ...Column) string {
	const shown = 20
	var lines []string
	unseen := make(map[string]Row, len(m))
	for _, want := range m {
		unseen[want.Path] = want
	}
	for _, row := range got {
		want, ok := unseen[row.Path]
		if !ok {
			lines = append(lines, row.Path+": unexpected")
			continue
		}
		delete(unseen, row.Path)
		if want.Type == "f" && want.Content == "-" {
			row.Content = "-"
		}
		for c, value := range row.columns() {
			if wanted := want.columns()[c]; value != wanted && !slices.Contains(ignore, Column(c)) {
				lines = append(lines, fmt.Sprintf("%s: %s is %s, want %s", row.Path, columnNames[c], value, wanted))
			}
		}
	}
	for path := range unseen {
		lines = append(lines, path+": missing")
	}
	slices.Sort(lines)
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return strings.Join(lines, "\n")
}
