package index

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// salvageLimit bounds the memory for a rebuild: some 300,000 entries. Any more are lost.
const salvageLimit = 8 << 20

// saved is a value that was found in a damaged file.
type saved struct {
	bound Key
	value []byte
}

// transact is attempt, except that it rebuilds a damaged file and tries again.
func (x *Index) transact(write bool, fn func(tree) error) error {
	err := x.attempt(write, fn)
	if !errors.Is(err, ErrDamaged) || !x.repairs {
		return err
	}
	x.file.Damaged()
	if err := x.rebuild(); err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	return x.attempt(write, fn)
}

// rebuild empties the file, and puts back the entries that could still be reached.
func (x *Index) rebuild() error {
	defer x.Forget()
	values := new([]saved)
	err := x.file.Use(true, func(file *os.File) error {
		size, err := file.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		if v, err := newPageChecker(file, size, x.bucket); err == nil {
			*values = v.salvage()
		}
		return file.Truncate(0)
	})
	if err != nil {
		return err
	}
	fresh := &Index{file: x.file, bucket: x.bucket}
	var puts []Change
	var entries []Entry
	for i, s := range *values {
		entries, _ = decodeValue(entries[:0], s.bound, s.value)
		for _, e := range entries {
			if len(puts) == 0 || e.Compare(puts[len(puts)-1].Key) > 0 {
				puts = append(puts, Change{e, Put})
			}
		}
		if len(puts) >= txChanges/2 || i == len(*values)-1 {
			if err := fresh.Apply(puts); err != nil {
				return err
			}
			puts = nil
		}
	}
	return nil
}

// salvage returns the values of the leaves that sound pages lead to.
func (v *pageChecker) salvage() (values []saved) {
	room, seen := salvageLimit, map[uint64]bool{}
	var gather func(n *node, depth int)
	gather = func(n *node, depth int) {
		if n == nil || depth > maxDepth {
			return
		}
		for i, value := range n.values {
			values, room = append(values, saved{decodeKey(n.keys[i]), bytes.Clone(value)}), room-keySize-len(value)
		}
		for _, id := range n.children {
			if room > 0 && !seen[id] {
				seen[id] = true
				raw, _ := v.page(id, maxNodePages)
				gather(parseNode(raw), depth+1)
			}
		}
	}
	gather(v.inline, 0)
	gather(&node{children: []uint64{v.root}}, 0)
	return values
}
