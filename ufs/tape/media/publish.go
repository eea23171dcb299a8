package media

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/tape"
)

// Finish completes the last volume. It returns once that is on stable storage, or its reader has received it.
func (o *Output) Finish() error { return o.finishVolume(sink.finish) }

// FinishDamaged is Finish for an archive that must not replace a good one. A command would treat the end of its input as
// success, so it is killed instead. If it has already finished earlier volumes, killing it protects nothing, and the set
// is completed.
func (o *Output) FinishDamaged() error {
	c, ok := o.sink.(*command)
	if !ok || o.volume > 1 {
		return o.Finish()
	}
	o.options.Log("The command is stopped before the end of its input, so that it cannot replace a good archive; use -f - to pipe a damaged one to its end")
	return o.finishVolume(func(sink) error { return c.finishDamaged() })
}

// Replaces reports whether a non-empty file already exists under the name of one of the archive's plain files.
func (o *Output) Replaces() bool {
	return slices.ContainsFunc(o.staged, func(f *stagedFile) bool {
		info, err := os.Stat(f.target.path)
		return err == nil && info.Size() > 0
	})
}

// Publish renames the plain files of a finished archive into place, and then calls record, unless that is nil. If
// anything fails, the older files are put back.
//
// A damaged archive replaces nothing. If any of its names is taken, each of its files gets a tape.DamagedName.
func (o *Output) Publish(damaged bool, record func() error) error {
	if record == nil {
		record = func() error { return nil }
	}
	if len(o.staged) == 0 {
		return record()
	}
	// The journal goes beside the last volume, because only that disk is known not to have filled up.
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
		// Freeing a large file takes time. Keeping it open puts that off until Close, when no lock is held.
		if old, err := os.OpenFile(c.Old, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			o.replaced = append(o.replaced, old)
		}
	}
	if err := j.finish(); err != nil {
		o.options.Log("WARNING: cannot remove the older archive: " + display.Text(err.Error()))
	}
	return nil
}

// changes lists the renames and removals that Publish must make.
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

// surplusVolumes returns the names that were given but not needed, and that hold later volumes of the archive that is
// being replaced. Those volumes are useless without the first.
func (o *Output) surplusVolumes() (surplus []target) {
	if o.volume >= len(o.targets) {
		return nil
	}
	replaced := headerOf(o.targets[0])
	for _, t := range o.targets[o.volume:] {
		if h := headerOf(t); replaced.Volume > 0 && h.Volume > replaced.Volume && h.Info == replaced.Info {
			surplus = append(surplus, t)
		}
	}
	return surplus
}

// headerOf returns the volume header in a plain file. It returns the zero Header for anything else.
func headerOf(t target) tape.Header {
	if t.kind == kindFile {
		if v, err := tape.OpenVolume(t.path); err == nil {
			defer v.Close()
			return v.Header
		}
	}
	return tape.Header{}
}
