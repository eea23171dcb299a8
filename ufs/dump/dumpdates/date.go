package dumpdates

import (
	"fmt"
	"strings"
	"time"
)

// date is a time as a line gives it.
type date struct {
	clock time.Time // what the wall clock showed, as if in UTC
	exact time.Time // zero unless the line has a zone, which Linux's dump adds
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

// earliest returns the first moment that the date can mean. A clock that is set
// back shows an hour twice, and too late a base would lose that hour's changes.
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

// ParseDate reads a date as dumpdates holds it, which is also how -T takes it.
func ParseDate(text string, zone *time.Location) (time.Time, error) {
	d, ok := parseDate(strings.Fields(text))
	if !ok {
		return time.Time{}, fmt.Errorf("want a date like %q", time.ANSIC)
	}
	return d.earliest(zone), nil
}
