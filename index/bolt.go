package index

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// salvageLimit bounds the memory for a rebuild. It holds some 300,000 entries, and any more are lost.
const salvageLimit = 8 << 20

// transact runs fn in a transaction. If the file is damaged, it rebuilds the file and runs fn again.
// After an error fn may still be running, so the caller must not read what fn writes to.
func (x *Index) transact(write bool, fn func(*tree) error) error {
	attempt := func() error {
		return x.file.Use(write, func(file *os.File) error { return x.runTransaction(file, write, fn) })
	}
	// Damage must be found twice, since an I/O error in bbolt's memory map looks like damage.
	for range 2 {
		if err := attempt(); !errors.Is(err, ErrDamaged) || !x.repairs {
			return err
		}
	}
	x.file.Damaged()
	if err := x.rebuild(); err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	return attempt()
}

func (x *Index) runTransaction(file *os.File, write bool, fn func(*tree) error) error {
	t, err := openTree(file, x.bucket)
	switch {
	case err != nil:
		return err
	case t.truncated:
		return ErrDamaged
	case !write:
		return fn(t)
	case t.size == 0:
		err = file.Truncate(0) // bbolt initializes only an empty file.
	default:
		err = t.checkFreelist()
	}
	if err != nil {
		return err
	}
	return x.commit(file, t, fn)
}

// commit opens bbolt for one write transaction. Its errors are taken for damage only if they can mean nothing else,
// since bbolt reports some failed system calls without their errno.
func (x *Index) commit(file *os.File, t *tree, fn func(*tree) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		// After a panic the DB is not closed, since its mutexes may still be held.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	db, err := bbolt.Open(file.Name(), 0, &bbolt.Options{
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		PageSize:     pageSize,
		MaxSize:      int(max(t.size, MinSize)),
		NoStatistics: true,
	})
	if err != nil {
		return err
	}
	db.AllocSize = 0 // The file grows by no more than is needed, so that all of MaxSize can be used.
	err = errors.Join(db.Update(func(tx *bbolt.Tx) (err error) {
		if t.bucket, err = tx.CreateBucketIfNotExists(x.bucket); err != nil {
			return err
		}
		t.bucket.FillPercent = 1 // Keys mostly arrive in order.
		return fn(t)
	}), db.Close())
	switch {
	case errors.Is(err, bolterrors.ErrMaxSizeReached):
		return ErrFull
	case errors.Is(err, bolterrors.ErrIncompatibleValue): // The flag that tells a bucket from a value is wrong.
		return ErrDamaged
	}
	return err
}

// rebuild empties the file, and puts back the entries that could still be reached. If reading fails, it changes nothing.
func (x *Index) rebuild() error {
	defer x.Forget()
	var values []storedValue
	err := x.file.Use(true, func(file *os.File) error {
		t, err := openTree(file, x.bucket)
		if err == nil {
			values, err = t.salvage()
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		return file.Truncate(0)
	})
	if err != nil {
		return err
	}
	fresh := &Index{file: x.file, bucket: x.bucket}
	var puts []Change
	var entries []Entry
	for i, value := range values {
		entries, _ = decodeValue(entries[:0], value.bound, value.data)
		for _, e := range entries {
			if len(puts) == 0 || e.Compare(puts[len(puts)-1].Key) > 0 {
				puts = append(puts, Change{e, Put})
			}
		}
		if len(puts) >= txChanges/2 || i == len(values)-1 {
			if err := fresh.Apply(puts); err != nil {
				return err
			}
			puts = nil
		}
	}
	return nil
}

// salvage returns the values in all the leaves that can be reached through valid pages.
func (t *tree) salvage() (values []storedValue, failed error) {
	room, seen := salvageLimit, map[uint64]bool{}
	var gather func(n *node, depth int)
	gather = func(n *node, depth int) {
		for i, data := range n.values {
			values = append(values, storedValue{bound: decodeKey(n.keys[i]), data: bytes.Clone(data)})
			room -= keySize + len(data)
		}
		for _, id := range n.children {
			if room > 0 && !seen[id] && depth < maxDepth && failed == nil {
				seen[id] = true
				if raw, err := t.page(id, maxNodePages); err != nil && !errors.Is(err, ErrDamaged) {
					failed = err
				} else if child := parseNode(raw); child != nil {
					gather(child, depth+1)
				}
			}
		}
	}
	gather(&t.root, 0)
	return values, failed
}
