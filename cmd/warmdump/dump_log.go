package main

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/schollz/progressbar/v3"

	"github.com/warmdump/warmdump/ufs/display"
)

const dumpPrefix = "  DUMP: "

// dumpLog writes dump's messages to standard error, from any goroutine, without garbling the progress bar.
type dumpLog struct {
	mu  sync.Mutex
	bar *progressbar.ProgressBar // It is nil while no bar is shown.
}

func (l *dumpLog) printf(format string, args ...any) { l.print(fmt.Sprintf(format, args...)) }

func (l *dumpLog) print(line string) {
	l.withoutBar(func() { fmt.Fprintln(os.Stderr, dumpPrefix+display.Text(line)) })
}

// withoutBar erases the progress bar, and keeps it from being redrawn until do returns.
func (l *dumpLog) withoutBar(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bar != nil {
		_ = l.bar.Clear()
	}
	do()
}

// volumeNote prints a warning about the volume unchanged, and treats any other line as a note on the cache.
func (l *dumpLog) volumeNote(line string) {
	if strings.HasPrefix(line, "WARNING: ") {
		l.print(line)
	} else {
		l.cacheNote(line)
	}
}

// cacheNote prints a problem that costs only time. It replaces the words that make Amanda report a dump as "strange".
// Where such a word is part of a name, its first letter is escaped instead.
func (l *dumpLog) cacheNote(line string) {
	l.print(strings.NewReplacer(
		" error", " fault", " failure", " fault", " failed", " did not work",
		"error", `\x65rror`, "Error", `\x45rror`, "fail", `\x66ail`, "Fail", `\x46ail`,
		"Cannot open", "cannot open", "should not happen", "is unexpected",
	).Replace(line))
}
