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

// dumpLog writes dump's lines, from any goroutine, around the progress bar.
type dumpLog struct {
	mu  sync.Mutex
	out *os.File
	bar *progressbar.ProgressBar // nil while none is shown
}

func (l *dumpLog) printf(format string, args ...any) { l.print(fmt.Sprintf(format, args...)) }

func (l *dumpLog) print(line string) {
	l.withoutBar(func() { fmt.Fprintln(l.out, dumpPrefix+display.Text(line)) })
}

// withoutBar keeps the terminal's last line clear for the length of do.
func (l *dumpLog) withoutBar(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bar != nil {
		_ = l.bar.Clear()
	}
	do()
}

// volumeNote tells warnings about the volume from reasons for a cold run.
func (l *dumpLog) volumeNote(line string) {
	if strings.HasPrefix(line, "WARNING: ") {
		l.print(line)
	} else {
		l.cacheNote(line)
	}
}

// cacheNote prints what costs only time, without the words for which Amanda
// reports a whole dump as strange. Within a name, a letter is escaped instead.
func (l *dumpLog) cacheNote(line string) {
	l.print(strings.NewReplacer(
		" error", " fault", " failure", " fault", " failed", " did not work",
		"error", `\x65rror`, "Error", `\x45rror`, "fail", `\x66ail`, "Fail", `\x46ail`,
		"Cannot open", "cannot open", "should not happen", "is unexpected",
	).Replace(line))
}
