package index

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// tree is the bucket of values, within one transaction.
type tree struct {
	bucket      *bbolt.Bucket // nil while the index is empty
	pageChecker *pageChecker
}

// seek returns the value that a key belongs in, and its bound. Past the last
// value that is nil and lastKey. It must not be called after a write.
func (t tree) seek(key Key) (bound Key, value []byte, err error) {
	if t.bucket == nil {
		return lastKey, nil, nil
	}
	raw := key.encode()
	if err := t.pageChecker.around(raw); err != nil {
		return Key{}, nil, err
	}
	found, value := t.bucket.Cursor().Seek(raw)
	if found == nil {
		return lastKey, nil, nil
	}
	if bound = decodeKey(found); value == nil || bound.Compare(key) < 0 {
		return Key{}, nil, ErrDamaged
	}
	if t.bucket.Writable() { // it may lie in the next page, which has another neighbour
		err = t.pageChecker.around(found)
	}
	return bound, value, err
}

// attempt opens bbolt for one transaction. After an error fn may still be
// running, so what it writes to must not be looked at.
func (x *Index) attempt(write bool, fn func(tree) error) error {
	return x.file.Use(write, func(file *os.File) (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			// The DB is left unclosed, since a panic may leave its mutexes held.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%w: %v", ErrDamaged, cause)
			}
		}()
		return classify(x.runBolt(file, write, fn))
	})
}

// classify takes whatever is not the system's fault for damage.
func classify(err error) error {
	var errno syscall.Errno
	switch {
	case err == nil, errors.Is(err, ErrDamaged), errors.As(err, &errno):
		return err
	case errors.Is(err, bolterrors.ErrMaxSizeReached):
		return ErrFull
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

func (x *Index) runBolt(file *os.File, write bool, fn func(tree) error) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	t := tree{pageChecker: &pageChecker{}}
	if partlyInitialized(file, size) {
		if size = 0; write {
			err = file.Truncate(0)
		}
	}
	if err != nil {
		return err
	}
	if size == 0 && !write {
		return fn(t)
	}
	if size != 0 {
		t.pageChecker, err = newPageChecker(file, size, x.bucket)
		if err == nil && t.pageChecker.truncated {
			err = ErrDamaged
		} else if err == nil && write {
			err = t.pageChecker.freePages()
		}
		if err != nil {
			return err
		}
	}
	db, err := bbolt.Open(file.Name(), 0, &bbolt.Options{
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		ReadOnly:     !write,
		PageSize:     pageSize,
		MaxSize:      int(max(size, MinSize)),
		NoStatistics: true,
	})
	if err != nil {
		return err
	}
	db.AllocSize = 0 // grow by no more than is needed, so that all of MaxSize can be used
	if write {
		err = db.Update(func(tx *bbolt.Tx) (err error) {
			if t.bucket, err = tx.CreateBucketIfNotExists(x.bucket); err != nil {
				return err
			}
			t.bucket.FillPercent = 1 // keys mostly arrive in order
			return fn(t)
		})
	} else {
		err = db.View(func(tx *bbolt.Tx) error {
			t.bucket = tx.Bucket(x.bucket)
			return fn(t)
		})
	}
	return errors.Join(err, db.Close())
}
