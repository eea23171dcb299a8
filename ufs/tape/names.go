package tape

import (
	"fmt"
	"regexp"
)

// DamagedName returns the nth name to try, counting from 1, for a damaged archive whose own name is taken: NAME.damaged,
// NAME.damaged-2, and so on.
func DamagedName(name string, nth int) string {
	if nth == 1 {
		return name + ".damaged"
	}
	return fmt.Sprintf("%s.damaged-%d", name, nth)
}

var damagedName = regexp.MustCompile(`(?s)^(.+)\.damaged(-\d+)?$`)

// IntendedName undoes DamagedName, and reports whether name is of that form.
func IntendedName(name string) (string, bool) {
	if match := damagedName.FindStringSubmatch(name); match != nil {
		return match[1], true
	}
	return name, false
}
