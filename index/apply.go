package index

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// EntryBytes is roughly the number of bytes that an entry adds to the file.
const EntryBytes = 32

const (
	// A transaction copies the pages that it changes, so these limits bound the free space in the file.
	txValues  = 256
	txChanges = 16 << 10
)

// Apply sorts changes, which must name no key twice, and makes them in one or more synced transactions. After an error,
// some of them may have been made.
func (x *Index) Apply(changes []Change) error {
	slices.SortFunc(changes, func(a, b Change) int { return a.Compare(b.Key) })
	for values := txValues; len(changes) > 0; {
		batch, limit, done := changes[:min(len(changes), txChanges)], values, 0
		err := x.update(int64(len(batch))*EntryBytes, func(t *tree) (err error) {
			done, err = t.apply(batch, limit)
			return err
		})
		switch {
		case errors.Is(err, ErrFull) && values > 1:
			values /= 4
		case err != nil:
			return err
		default:
			changes = changes[done:]
		}
	}
	return nil
}

// update runs a transaction, growing the file in steps until it fits.
func (x *Index) update(step int64, fn func(*tree) error) error {
	defer x.Forget()
	for step = max(step, MinSize); ; step *= 2 {
		if err := x.transact(true, fn); !errors.Is(err, ErrFull) {
			return err
		}
		if err := x.file.Grow(step); err != nil {
			return err
		}
	}
}

// apply rewrites at most the given number of values, and returns how many of the changes it has made.
func (t *tree) apply(changes []Change, values int) (int, error) {
	var old, merged []Entry
	var failed error
	done, end := 0, t.sequence
	for ; done < len(changes) && values > 0 && failed == nil; values-- {
		var bound Key
		// A damaged value's bound may be wrong too, so the next value takes over its keys.
		for key, valid := changes[done].Key, false; !valid && bound != lastKey; key = bound.next() {
			value, err := t.seek(key)
			if err != nil {
				return 0, err
			}
			bound = value.bound
			if old, valid = decodeValue(old[:0], bound, value.data); !valid {
				failed = cmp.Or(failed, t.store(bound, nil))
			}
		}
		start := done
		for ; done < len(changes) && changes[done].Compare(bound) <= 0; done++ {
			if changes[done].Op == Put {
				end = max(end, uint64(changes[done].End()))
			}
		}
		merged = merge(merged[:0], old, changes[start:done])
		// The remainder joins the last value, so that single insertions do not leave tiny values.
		rest := merged
		for ; len(rest) >= valueEntries*3/2; rest = rest[valueEntries:] {
			failed = cmp.Or(failed, t.store(rest[valueEntries-1].Key, rest[:valueEntries]))
		}
		failed = cmp.Or(failed, t.store(bound, rest))
	}
	return done, cmp.Or(failed, t.bucket.SetSequence(end))
}

// store replaces the value under a bound, or deletes it if there are no entries.
func (t *tree) store(bound Key, entries []Entry) error {
	if len(entries) == 0 {
		return t.bucket.Delete(bound.encode())
	}
	return t.bucket.Put(bound.encode(), encodeValue(bound, entries))
}

func merge(into, old []Entry, changes []Change) []Entry {
	for _, change := range changes {
		for len(old) > 0 && old[0].Compare(change.Key) < 0 {
			into, old = append(into, old[0]), old[1:]
		}
		var e Entry
		if len(old) > 0 && old[0].Key == change.Key {
			e, old = old[0], old[1:]
		}
		if e = change.On(e); e.Length != 0 {
			into = append(into, e)
		}
	}
	return append(into, old...)
}

// Prune deletes the entries for which keep returns false, and all damaged values. It writes nothing if there are neither.
func (x *Index) Prune(keep func(Entry) bool) error {
	var drops []Change
	err := x.walkRanges(0, math.MaxUint64, func(entries []Entry, damaged []Key) error {
		for _, e := range entries {
			if !keep(e) {
				drops = append(drops, Change{e, Drop})
			}
		}
		for _, bound := range damaged {
			drops = append(drops, Change{Entry{Key: bound}, Drop})
		}
		if len(drops) < txChanges/2 {
			return nil
		}
		err := x.Apply(drops)
		drops = nil
		return err
	})
	if err != nil {
		return err
	}
	return x.Apply(drops)
}

// LowerEnd lowers the offset that End returns. The entries that reach past the new offset must be gone already.
func (x *Index) LowerEnd(end int64) error {
	if known, err := x.End(); err != nil || known <= end {
		return err
	}
	return x.update(0, func(t *tree) error { return t.bucket.SetSequence(uint64(end)) })
}
