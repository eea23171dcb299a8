package dumpdates

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// NameWidth is the width of FreeBSD's name column. Its dump reads a longer name
// but refuses to update a file that holds one.
const NameWidth = 53

type lineKind int

const (
	blankLine lineKind = iota // or a comment
	entryLine
	unreadableLine
)

type line struct {
	text  string // as in the file, less the line ending
	kind  lineKind
	name  string
	level int
	date  date
}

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

// entryFor formats a line, and makes sure that it reads back.
func entryFor(name string, level int, local time.Time) (line, error) {
	padding := strings.Repeat(" ", max(0, NameWidth-len(name)))
	l := parseLine(fmt.Sprintf("%s%s %d %s", name, padding, level, local.Format(time.ANSIC)))
	if l.kind != entryLine || l.name != name {
		return l, fmt.Errorf("a line of dumpdates cannot hold the name %q and the year %d", name, local.Year())
	}
	return l, nil
}

func render(lines []line) []byte {
	var out bytes.Buffer
	for _, l := range lines {
		out.WriteString(l.text)
		out.WriteByte('\n')
	}
	return out.Bytes()
}
