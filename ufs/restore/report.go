package restore

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warmdump/warmdump/ufs/display"
)

// ErrProblems means that a command ran to its end, but logged problems.
var ErrProblems = errors.New("problem")

// report logs problems, which fail a command, and notes, which do not. Any goroutine may use it.
type report struct {
	problems atomic.Int64
	mu       sync.Mutex
	log      func(string)
	groups   map[string]pathGroup
}

// pathGroup counts the paths to which one message applies, so that the message takes only one line.
type pathGroup struct {
	first  string
	others int
}

func newReport(log func(string)) *report { return &report{log: log, groups: map[string]pathGroup{}} }

func (r *report) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log(display.Text(fmt.Sprintf(format, args...)))
}

func (r *report) problem(format string, args ...any) {
	r.note(format, args...)
	r.problems.Add(1)
}

// groupNote adds a path to the group of a message, which finish logs.
func (r *report) groupNote(message string, at treePath) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g, ok := r.groups[message]; ok {
		r.groups[message] = pathGroup{g.first, g.others + 1}
	} else {
		r.groups[message] = pathGroup{first: at.String()}
	}
}

func (r *report) groupProblem(message string, at treePath) {
	r.groupNote(message, at)
	r.problems.Add(1)
}

// finish logs the groups, and returns ErrProblems if there was any problem.
func (r *report) finish() error {
	for _, message := range slices.Sorted(maps.Keys(r.groups)) {
		if g := r.groups[message]; g.others == 0 {
			r.note("%s: %s", message, g.first)
		} else {
			r.note("%s: %s and %d more", message, g.first, g.others)
		}
	}
	switch n := r.problems.Load(); n {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("1 %w", ErrProblems)
	default:
		return fmt.Errorf("%d %ws", n, ErrProblems)
	}
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
