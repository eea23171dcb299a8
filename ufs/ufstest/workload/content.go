package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

const (
	poolSize = 4 * mib
	pageSize = 4096
)

var words = strings.Fields(`the of and to in is that for it as with be on not this are or from at which
	volume inode block fragment group directory file archive level night cache read write error mount`)

// text returns n bytes of random words.
func text(r *rand.Rand, n int) []byte {
	out := make([]byte, 0, n+16)
	for len(out) < n {
		out = append(out, words[r.IntN(len(words))]...)
		out = append(out, "          \n"[r.IntN(11)])
	}
	return out[:n]
}

// pool alternates between text and random bytes. It is far larger than a cache record, so no record repeats itself.
var pool = sync.OnceValue(func() []byte {
	const stretch = 16 * pageSize
	r, out := rand.New(rand.NewPCG(0, 0)), make([]byte, 0, poolSize)
	for len(out) < poolSize {
		out = append(out, text(r, stretch)...)
		for range stretch / 8 {
			out = binary.LittleEndian.AppendUint64(out, r.Uint64())
		}
	}
	return out
})

// content generates file data, half of which is compressible. No two pages are alike.
type content struct {
	*rand.Rand
	buf []byte
}

func newContent(seed uint64) *content { return &content{Rand: rand.New(rand.NewPCG(seed, 0))} }

// next returns n bytes, which are valid until the next call.
func (c *content) next(n int) []byte {
	c.buf = slices.Grow(c.buf[:0], n+8)[:n+8]
	for done := 0; done < n; {
		done += copy(c.buf[done:n], pool()[c.IntN(poolSize):])
	}
	for at := 0; at < n; at += pageSize {
		binary.LittleEndian.PutUint64(c.buf[at:], c.Uint64())
	}
	return c.buf[:n]
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }
