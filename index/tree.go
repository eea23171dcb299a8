package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// This file reads bbolt's pages with read(2), and checks them. Lookups use it in place of bbolt, which is slow to open.
//
// A commit uses it to check the pages that bbolt is about to visit, because bbolt does not. A damaged page can make
// bbolt loop, overflow the stack, allocate gigabytes or write far past the end of the file, and a process cannot
// recover from any of those. Reading the pages also puts them in the page cache: a goroutine that waits for a stalled
// disk in read(2) can be abandoned, but one that waits in a page fault blocks the garbage collector, and so the process.
//
// The layout is that of bbolt's file format 2, in the host's byte order. The checks also assume that bbolt leaves no
// empty page below the root, gives a child the key of its first element, and splits a page of over four elements.
const (
	pageSize     = 4096
	pageHeader   = 16 // It holds the id (8 bytes), flags (2), count (2) and overflow (4).
	elementSize  = 16
	bucketHeader = 16 // It holds the root page (8 bytes) and the sequence number (8).
	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	longFreelist = 0xffff // This count means that the first element holds the real count.

	metaMagic    = 0xed0cdaed
	metaFormat   = 2
	metaRoot     = 16
	metaFreelist = 32
	metaPages    = 40
	metaTx       = 48
	metaSum      = 56

	maxDepth     = 12
	maxNodePages = 4
	branchFanout = (pageSize - pageHeader) / (elementSize + keySize)
)

var native = binary.NativeEndian

// tree is the index's B+tree during one transaction. It reads and checks each page once. The zero tree is empty.
type tree struct {
	file      io.ReaderAt
	size      int64
	pages     uint64 // Only the pages below this number are in use.
	truncated bool
	freelist  uint64
	sequence  uint64
	root      node
	nodes     map[uint64]*node
	bucket    *bbolt.Bucket // Only a write transaction has a bucket.
}

// node is a branch page, which has children, or a leaf page, which has values.
type node struct {
	keys, values [][]byte
	children     []uint64
}

// openTree reads the newer valid meta page and the root of the given bucket, which must be the file's only one.
func openTree(file *os.File, bucket []byte) (*tree, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 || partlyInitialized(file, size) {
		return new(tree), err
	}
	if size < 4*pageSize {
		return nil, ErrDamaged
	}
	raw := make([]byte, 2*pageSize)
	if err := readAt(file, raw, 0); err != nil {
		return nil, err
	}
	var meta []byte
	for page := range slices.Chunk(raw, pageSize) {
		m := page[pageHeader:]
		if validMeta(m) && (meta == nil || native.Uint64(m[metaTx:]) > native.Uint64(meta[metaTx:])) {
			meta = m
		}
	}
	if meta == nil {
		return nil, ErrDamaged
	}
	t := &tree{
		file:      file,
		size:      size,
		pages:     min(native.Uint64(meta[metaPages:]), uint64(size/pageSize)),
		truncated: native.Uint64(meta[metaPages:]) > uint64(size/pageSize),
		freelist:  native.Uint64(meta[metaFreelist:]),
		nodes:     map[uint64]*node{},
	}
	top, err := t.node(native.Uint64(meta[metaRoot:]))
	if err != nil || len(top.keys) == 0 {
		return t, err
	}
	if len(top.values) != 1 || !bytes.Equal(top.keys[0], bucket) || len(top.values[0]) < bucketHeader {
		return nil, ErrDamaged
	}
	header := top.values[0]
	root := parseNode(header[bucketHeader:]) // A small bucket has no page of its own: its leaf follows the header.
	if id := native.Uint64(header); id != 0 {
		if root, err = t.node(id); err != nil {
			return nil, err
		}
	} else if root == nil || root.children != nil {
		return nil, ErrDamaged
	}
	t.root, t.sequence = *root, native.Uint64(header[8:])
	return t, nil
}

// readAt fills a buffer. The end of the file counts as damage, but an I/O error does not.
func readAt(file io.ReaderAt, into []byte, offset int64) error {
	if _, err := file.ReadAt(into, offset); !errors.Is(err, io.EOF) {
		return err
	}
	return ErrDamaged
}

// partlyInitialized reports whether a process was killed during bbolt's very first write to the file.
func partlyInitialized(file io.ReaderAt, size int64) bool {
	meta := make([]byte, metaSum+8)
	return size < 4*pageSize && readAt(file, meta, pageHeader) == nil && validMeta(meta) && native.Uint64(meta[metaTx:]) == 0
}

func validMeta(m []byte) bool {
	sum := fnv.New64a()
	sum.Write(m[:metaSum])
	return native.Uint32(m) == metaMagic && native.Uint32(m[4:]) == metaFormat &&
		native.Uint32(m[8:]) == pageSize && native.Uint64(m[metaSum:]) == sum.Sum64()
}

// page reads a page and its overflow pages, which together may be at most limit pages.
func (t *tree) page(id, limit uint64) ([]byte, error) {
	if id < 2 || id >= t.pages {
		return nil, ErrDamaged
	}
	raw := make([]byte, pageSize)
	if err := readAt(t.file, raw, int64(id)*pageSize); err != nil {
		return nil, err
	}
	overflow := uint64(native.Uint32(raw[12:]))
	if native.Uint64(raw) != id || overflow >= min(limit, t.pages-id) {
		return nil, ErrDamaged
	}
	raw = append(raw, make([]byte, overflow*pageSize)...)
	return raw, readAt(t.file, raw[pageSize:], int64(id+1)*pageSize)
}

func (t *tree) node(id uint64) (*node, error) {
	if n := t.nodes[id]; n != nil {
		return n, nil
	}
	raw, err := t.page(id, maxNodePages)
	if err != nil {
		return nil, err
	}
	n := parseNode(raw)
	if n == nil {
		return nil, ErrDamaged
	}
	t.nodes[id] = n
	return n, nil
}

// parseNode returns nil unless every element lies within the page, in key order.
func parseNode(raw []byte) *node {
	if len(raw) < pageHeader {
		return nil
	}
	kind, count := native.Uint16(raw[8:]), int(native.Uint16(raw[10:]))
	if pageHeader+count*elementSize > len(raw) || kind != leafPage && (kind != branchPage || count == 0) {
		return nil
	}
	n := &node{keys: make([][]byte, 0, count)}
	for i := range count {
		element := raw[pageHeader+i*elementSize:]
		place, valueSize := element, uint64(0)
		if kind == leafPage {
			place, valueSize = element[4:], uint64(native.Uint32(element[12:]))
		}
		start := uint64(native.Uint32(place))
		end := start + keySize
		if native.Uint32(place[4:]) != keySize || end+valueSize > uint64(len(element)) ||
			i > 0 && bytes.Compare(n.keys[i-1], element[start:end]) >= 0 {
			return nil
		}
		n.keys = append(n.keys, element[start:end])
		if kind == leafPage {
			n.values = append(n.values, element[end:end+valueSize])
		} else {
			n.children = append(n.children, native.Uint64(element[8:]))
		}
	}
	return n
}

// storedValue is a value of the bucket, with its key decoded.
type storedValue struct {
	bound Key
	data  []byte
	leaf  int // The number is an estimate of the leaf's position among all leaves.
}

// seek returns the value that a key belongs in. Past the last value, the bound is lastKey and there is no data.
// In a write transaction seek also checks the neighbouring pages, which a commit may merge with. It does not see the
// transaction's own writes.
func (t *tree) seek(key Key) (storedValue, error) {
	found, err := t.descend(&t.root, key.encode(), nil, 0, 0)
	if found.data == nil {
		found.bound = lastKey
	} else if err == nil && t.bucket != nil { // The value may lie in the next leaf, which has another neighbour.
		_, err = t.descend(&t.root, found.bound.encode(), nil, 0, 0)
	}
	return found, err
}

// descend finds the first value under n whose bound is not below key. Each child's keys must begin with its key in n,
// and stay below the next one. For the last child that limit is high, unless high is nil.
func (t *tree) descend(n *node, key, high []byte, depth, position int) (found storedValue, _ error) {
	at, exact := slices.BinarySearchFunc(n.keys, key, bytes.Compare)
	if at < len(n.values) {
		return storedValue{decodeKey(n.keys[at]), n.values[at], position}, nil
	}
	if !exact {
		at = max(at-1, 0)
	}
	neighbours := 0
	if t.bucket != nil {
		neighbours = 1
	}
	for i := max(at-neighbours, 0); i < len(n.children) && (i <= at+neighbours || found.data == nil); i++ {
		limit := high
		if i+1 < len(n.keys) {
			limit = n.keys[i+1]
		}
		child, err := t.node(n.children[i])
		if err != nil {
			return found, err
		}
		if depth == maxDepth || len(child.keys) == 0 || !bytes.Equal(child.keys[0], n.keys[i]) ||
			limit != nil && bytes.Compare(child.keys[len(child.keys)-1], limit) >= 0 {
			return found, ErrDamaged
		}
		if value, err := t.descend(child, key, limit, depth+1, position*branchFanout+i); err != nil {
			return found, err
		} else if found.data == nil {
			found = value
		}
	}
	return found, nil
}

// checkFreelist checks the list of pages that a commit may write to.
func (t *tree) checkFreelist() error {
	raw, err := t.page(t.freelist, t.pages*8/pageSize+2)
	if err != nil {
		return err
	}
	count, ids := uint64(native.Uint16(raw[10:])), raw[pageHeader:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if native.Uint16(raw[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return ErrDamaged
	}
	last := uint64(1)
	for field := range slices.Chunk(ids[:count*8], 8) {
		id := native.Uint64(field)
		if id <= last || id >= t.pages {
			return ErrDamaged
		}
		last = id
	}
	return nil
}
