package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/warmdump/warmdump/ufs/display"
)

// ErrProblems means that a command did all it could, and has logged what it could not.
var ErrProblems = errors.New("problem")

// report logs problems, which fail a command, and notes, which do not. Any goroutine may use it.
type report struct {
	mu       sync.Mutex
	log      func(string)
	problems int
	tallies  map[string]*tally
}

// A tally sums up in one line what may befall any number of paths.
type tally struct {
	count   int
	example string
}

func newReport(log func(string)) *report {
	return &report{log: log, tallies: map[string]*tally{}}
}

func (r *report) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log(display.Text(fmt.Sprintf(format, args...)))
}

func (r *report) problem(format string, args ...any) {
	r.note(format, args...)
	r.countProblem()
}

func (r *report) countProblem() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problems++
}

func (r *report) tallyNote(what string, at place) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tallies[what] == nil {
		r.tallies[what] = &tally{example: at.String()}
	}
	r.tallies[what].count++
}

func (r *report) tallyProblem(what string, at place) {
	r.tallyNote(what, at)
	r.countProblem()
}

// finish logs the tallies, and returns ErrProblems if there were any.
func (r *report) anyProblem() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problems > 0
}

func (r *report) finish() error {
	for _, what := range slices.Sorted(maps.Keys(r.tallies)) {
		if t := r.tallies[what]; t.count == 1 {
			r.note("%s: %s", what, t.example)
		} else {
			r.note("%s: %s and %d more", what, t.example, t.count-1)
		}
	}
	switch r.problems {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("1 %w", ErrProblems)
	}
	return fmt.Errorf("%d %ws", r.problems, ErrProblems)
}

// cause drops the operation and the path from an error of package os.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
