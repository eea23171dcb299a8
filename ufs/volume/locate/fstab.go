package locate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/warmdump/warmdump/ufs/display"
)

// FstabEntry is a line of fstab(5).
type FstabEntry struct {
	Device, MountPoint, Type string
	Options                  string // Options are separated by commas.
	Frequency                int    // Frequency is the number of days between dumps, or 0 for never.
}

// Dumpable reports whether the entry is a UFS volume that is not marked to be ignored.
func (e FstabEntry) Dumpable() bool { return isUFS(e.Type) && !e.has("xx") && !e.has("sw") }

// Name returns the name that Open gives the entry's volume.
func (e FstabEntry) Name() string {
	mounts, _ := mountTable()
	return Name(fstabDevice(e, mounts, func(string) {}), "")
}

func (e FstabEntry) has(option string) bool {
	return slices.Contains(strings.Split(e.Options, ","), option)
}

func isUFS(kind string) bool { return kind == "ufs" || kind == "ffs" }

// Fstab reads /etc/fstab, or $PATH_FSTAB. A missing file has no entries. If there are bad lines,
// the error names the first one, and the entries of the good lines are returned with it.
func Fstab() ([]FstabEntry, error) {
	entries, err := readFstab(cmp.Or(os.Getenv("PATH_FSTAB"), "/etc/fstab"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func readFstab(path string) (entries []FstabEntry, firstErr error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	if strings.ContainsRune(text, 0) {
		return nil, fileError(path, errors.New("not UTF-8 text"))
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if comment := slices.IndexFunc(fields, func(f string) bool { return f[0] == '#' }); comment >= 0 {
			fields = fields[:comment]
		}
		if len(fields) == 0 {
			continue
		}
		if e, err := parseFstabLine(fields); err == nil {
			entries = append(entries, e)
		} else if firstErr == nil {
			firstErr = fmt.Errorf("%s:%d: %w", display.Text(path), i+1, err)
		}
	}
	return entries, firstErr
}

func parseFstabLine(fields []string) (e FstabEntry, err error) {
	if len(fields) < 3 {
		return e, errors.New("want a device, a mount point and a type")
	}
	e = FstabEntry{Device: unescape(fields[0]), MountPoint: unescape(fields[1]), Type: fields[2]}
	if len(fields) > 3 {
		e.Options = fields[3]
	}
	if len(fields) > 4 {
		if e.Frequency, err = strconv.Atoi(fields[4]); err != nil {
			return e, fmt.Errorf(`the dump frequency %q is not a number (write a blank in a name as \040)`, fields[4])
		}
	}
	return e, nil
}

var escape = regexp.MustCompile(`\\([0-3][0-7][0-7]|[\\st])`)

// unescape decodes the backslash escapes of fstab and of Linux's mount table.
func unescape(field string) string {
	return escape.ReplaceAllStringFunc(field, func(code string) string {
		if b, err := strconv.ParseUint(code[1:], 8, 8); err == nil {
			return string([]byte{byte(b)})
		}
		return map[string]string{`\\`: `\`, `\s`: " ", `\t`: "\t"}[code]
	})
}

// escapeBlanks writes blanks and control characters in octal, as fstab does.
// Backslashes are not escaped, so that a name copied from dumpdates passes through unchanged.
func escapeBlanks(name string) string {
	var out strings.Builder
	for _, char := range strings.Split(name, "") {
		if !strings.ContainsFunc(char, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
			out.WriteString(char)
			continue
		}
		for _, b := range []byte(char) {
			fmt.Fprintf(&out, `\%03o`, b)
		}
	}
	return out.String()
}
