package mkfs

import (
	"encoding/binary"
	"maps"
	"os"
	"slices"
)

const (
	pageSize = 4096
	maxPages = 8192
)

// pages holds the parts of the image that are being changed, and writes them in large sorted runs.
type pages struct {
	file   *os.File
	must   func(error)
	held   map[int64]*page
	unused []*page
}

type page struct {
	data  []byte
	dirty bool
}

// page returns page n. If the page is not in memory and load is not set, its contents are undefined.
func (p *pages) page(n int64, load bool) *page {
	pg := p.held[n]
	if pg != nil {
		return pg
	}
	if len(p.held) >= maxPages {
		p.flush()
	}
	if last := len(p.unused) - 1; last >= 0 {
		pg, p.unused = p.unused[last], p.unused[:last]
	} else {
		pg = &page{data: make([]byte, pageSize)}
	}
	if load {
		_, err := p.file.ReadAt(pg.data, n*pageSize)
		p.must(err)
	}
	p.held[n] = pg
	return pg
}

// view returns the bytes from offset to the end of their page. They are valid until the next call of any method.
func (p *pages) view(offset int64) []byte {
	return p.page(offset/pageSize, true).data[offset%pageSize:]
}

// edit is like view, but marks the page as dirty.
func (p *pages) edit(offset int64) []byte {
	pg := p.page(offset/pageSize, true)
	pg.dirty = true
	return pg.data[offset%pageSize:]
}

func (p *pages) read(offset, length int64) []byte {
	data := make([]byte, length)
	for done := 0; done < len(data); {
		done += copy(data[done:], p.view(offset+int64(done)))
	}
	return data
}

func (p *pages) write(offset int64, data []byte) {
	for len(data) > 0 {
		pg := p.page(offset/pageSize, offset%pageSize != 0 || len(data) < pageSize)
		pg.dirty = true
		n := copy(pg.data[offset%pageSize:], data)
		offset, data = offset+int64(n), data[n:]
	}
}

func (p *pages) flush() {
	var run []byte
	numbers := slices.Sorted(maps.Keys(p.held))
	for i, n := range numbers {
		pg := p.held[n]
		p.unused = append(p.unused, pg)
		if !pg.dirty {
			continue
		}
		pg.dirty = false
		run = append(run, pg.data...)
		if i+1 == len(numbers) || numbers[i+1] != n+1 || !p.held[n+1].dirty || len(run) >= 1<<20 {
			_, err := p.file.WriteAt(run, (n+1)*pageSize-int64(len(run)))
			p.must(err)
			run = run[:0]
		}
	}
	clear(p.held)
}

// fields reads and writes the integers of an on-disk structure.
type fields struct {
	raw   []byte
	order binary.ByteOrder
}

func (fs *FS) fields(raw []byte) fields { return fields{raw, fs.Super.Order} }

func (f fields) get32(at int) int64 { return int64(f.order.Uint32(f.raw[at:])) }
func (f fields) get64(at int) int64 { return int64(f.order.Uint64(f.raw[at:])) }

func (f fields) put16(at int, v int64) { f.order.PutUint16(f.raw[at:], uint16(v)) }
func (f fields) put32(at int, v int64) { f.order.PutUint32(f.raw[at:], uint32(v)) }
func (f fields) put64(at int, v int64) { f.order.PutUint64(f.raw[at:], uint64(v)) }

func divideUp[T int | int64](n, unit T) T { return (n + unit - 1) / unit }
func roundUp[T int | int64](n, unit T) T  { return divideUp(n, unit) * unit }
