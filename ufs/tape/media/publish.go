package media

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/tape"
)

// Finish syncs and closes the last volume.
func (o *Output) Finish() error { return o.finishVolume(sink.finish) }

// FinishDamaged is Finish for an archive that must not replace a good one. A command
// takes the end of its input for success, so it is killed instead. After earlier
// volumes it is too late for that, and the set is better complete.
func (o *Output) FinishDamaged() error {
	c, ok := o.sink.(*command)
	if !ok || o.volume > 1 {
		return o.Finish()
	}
	o.options.Log("The command is stopped before the end of its input, so that it cannot replace a good archive; use -f - to pipe a damaged one to its end")
	return o.finishVolume(func(sink) error { return c.finishUnfit() })
}

// Replaces reports whether a plain file of the archive has a name that holds something.
func (o *Output) Replaces() bool {
	return slices.ContainsFunc(o.staged, func(f *stagedFile) bool {
		info, err := os.Stat(f.target.path)
		return err == nil && info.Size() > 0
	})
}

// Publish gives the plain files of a finished archive their names, and then calls
// record, if that is set. If anything fails, each name gets back what it held.
//
// A damaged archive replaces nothing. If one of its names is taken, all its files
// go beside theirs, under a tape.DamagedName.
func (o *Output) Publish(damaged bool, record func() error) error {
	if record == nil {
		record = func() error { return nil }
	}
	if len(o.staged) == 0 {
		return record()
	}
	// The last volume's disk is the one that is known not to have filled up.
	first, last := o.staged[0].target, o.staged[len(o.staged)-1].target
	unlock, err := lockName(o.ctx, first.path)
	if err != nil {
		return first.wrap(err)
	}
	defer unlock()

	j, err := beginJournal(last.path, o.changes(damaged))
	if err != nil {
		return last.wrap(err)
	}
	defer j.file.Close()
	if err = j.apply(); err == nil {
		err = record()
	}
	if err != nil {
		if stuck := j.undo(); stuck != nil {
			return fmt.Errorf("%w; the next dump to this directory will put the older files back, which did not work now: %w", err, stuck)
		}
		return err
	}
	for _, c := range j.changes {
		if c.Path != c.target.path {
			o.options.Log(fmt.Sprintf("%s is left as it was; the damaged archive is %s", display.Text(c.target.name), display.Text(c.Path)))
		}
		// Freeing a large file takes time. Held open, it is freed in Close, when no lock is held.
		if old, err := os.OpenFile(c.Old, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			o.replaced = append(o.replaced, old)
		}
	}
	if err := j.finish(); err != nil {
		o.options.Log("WARNING: cannot remove the older archive: " + display.Text(err.Error()))
	}
	return nil
}

// changes lists what Publish is to do.
func (o *Output) changes(damaged bool) (changes []change) {
	nameOf := func(f *stagedFile) string { return f.target.path }
	if damaged && o.Replaces() {
		nth := 1
		nameOf = func(f *stagedFile) string { return tape.DamagedName(f.target.path, nth) }
		for slices.ContainsFunc(o.staged, func(f *stagedFile) bool { return fingerprint(nameOf(f)) != "" }) {
			nth++
		}
	}
	for _, f := range o.staged {
		changes = append(changes, change{Path: nameOf(f), New: fingerprint(f.Name()), staged: f, target: f.target})
	}
	if !damaged {
		for _, t := range o.surplusVolumes() {
			changes = append(changes, change{Path: t.path, target: t})
		}
	}
	for i, c := range changes {
		if fingerprint(c.Path) != "" {
			changes[i].Old = uniqueHiddenName(c.Path, oldFile)
		}
	}
	return changes
}

// surplusVolumes returns the names that were given and not needed, and that hold
// later volumes of the archive that is being replaced. Those are of no use without it.
func (o *Output) surplusVolumes() (surplus []target) {
	if o.volume >= len(o.targets) {
		return nil
	}
	replaced, ok := headerOf(o.targets[0])
	for _, t := range o.targets[o.volume:] {
		if h, isVolume := headerOf(t); ok && isVolume && h.Info == replaced.Info && h.Volume > replaced.Volume {
			surplus = append(surplus, t)
		}
	}
	return surplus
}

func headerOf(t target) (_ tape.Header, ok bool) {
	if t.kind != kindFile {
		return tape.Header{}, false
	}
	v, err := tape.OpenVolume(t.path)
	if err != nil {
		return tape.Header{}, false
	}
	defer v.Close()
	return v.Header, true
}
