package dumpdates

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// NameWidth is the width of the name column on FreeBSD. FreeBSD's dump can read a longer name, but refuses to update a
// file that holds one.
const NameWidth = 53

type lineKind int

const (
	blankLine lineKind = iota // A comment counts as a blank line.
	entryLine
	unreadableLine
)

type line struct {
	text  string // text is the line as it stands in the file, without its ending.
	kind  lineKind
	name  string
	level int
	date  date
}

// parse splits a file into lines. It accepts a byte order mark, and lines that end with LF, CRLF or CR.
func parse(content []byte) []line {
	text := strings.TrimRight(strings.TrimLeft(string(content), "\ufeff"), "\r\n")
	if text == "" {
		return nil
	}
	var lines []line
	for l := range strings.SplitSeq(text, "\n") {
		for part := range strings.SplitSeq(strings.TrimRight(l, "\r"), "\r") {
			lines = append(lines, parseLine(part))
		}
	}
	return lines
}

func parseLine(text string) line {
	fields := strings.Fields(text)
	if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
		return line{text: text}
	}
	if len(fields) > 2 {
		level, err := strconv.ParseUint(fields[1], 10, 31)
		if date, ok := parseDate(fields[2:]); ok && err == nil {
			return line{text, entryLine, fields[0], int(level), date}
		}
	}
	return line{text: text, kind: unreadableLine}
}

// entryFor formats a line. It fails if the line would not parse as an entry with the same name.
func entryFor(name string, level int, local time.Time) (line, error) {
	padding := strings.Repeat(" ", max(0, NameWidth-len(name)))
	l := parseLine(fmt.Sprintf("%s%s %d %s", name, padding, level, local.Format(time.ANSIC)))
	if l.kind != entryLine || l.name != name {
		return l, fmt.Errorf("a line of dumpdates cannot hold the name %q and the year %d", name, local.Year())
	}
	return l, nil
}

func render(lines []line) (content []byte) {
	for _, l := range lines {
		content = fmt.Appendln(content, l.text)
	}
	return content
}

// date is the time in a line of the file.
type date struct {
	clock time.Time // clock is the wall-clock time, parsed as if it were UTC.
	exact time.Time // exact is zero unless the line has a zone, which Linux's dump adds.
}

func parseDate(fields []string) (date, bool) {
	text := strings.Join(fields, " ")
	if t, err := time.Parse(time.ANSIC, text); err == nil {
		return date{clock: t.Truncate(time.Second)}, true
	}
	t, err := time.Parse(time.ANSIC+" -0700", text)
	_, offset := t.Zone()
	return date{clock: time.Unix(t.Unix()+int64(offset), 0).UTC(), exact: t.Truncate(time.Second)}, err == nil
}

// earliest returns the earliest time that the date can mean. A local time occurs twice when summer time ends, and a base
// that is an hour too late would lose that hour's changes.
func (d date) earliest(zone *time.Location) time.Time {
	if !d.exact.IsZero() {
		return d.exact.In(zone)
	}
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(d.clock.Add(-24*time.Hour)), offsetAt(d.clock.Add(24*time.Hour))
	larger, smaller := max(before, after), min(before, after)
	early, late := d.clock.Add(-larger), d.clock.Add(-smaller)
	if offsetAt(early) != larger && offsetAt(late) == smaller {
		return late.In(zone)
	}
	return early.In(zone)
}

// ParseDate parses a date in the format of dumpdates, which -T also uses.
func ParseDate(text string, zone *time.Location) (time.Time, error) {
	d, ok := parseDate(strings.Fields(text))
	if !ok {
		return time.Time{}, fmt.Errorf("want a date like %q", time.ANSIC)
	}
	return d.earliest(zone), nil
}
