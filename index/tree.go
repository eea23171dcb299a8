package index

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"slices"
)

// bbolt believes its pages. A damaged one can make it loop, overflow the stack,
// allocate gigabytes or write far past the end of the file, and none of those can
// be recovered from. So the pages that a transaction is about to visit are first
// read and checked here. That also puts them in the page cache: a goroutine that
// waits for a stalled disk in read(2) can be abandoned, but one that waits in a page
// fault holds up the garbage collector, and with it the whole process.
//
// The layout is that of bbolt's file format 2, in the host's byte order.
const (
	pageSize     = 4096
	pageHeader   = 16 // id 8, flags 2, count 2, overflow 4
	elementSize  = 16
	bucketHeader = 16 // root page 8, sequence 8
	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	longFreelist = 0xffff // as a count: the real one is the first element

	metaMagic    = 0xed0cdaed
	metaFormat   = 2
	metaRoot     = 16
	metaFreelist = 32
	metaPages    = 40
	metaTx       = 48
	metaSum      = 56

	maxDepth     = 12
	maxNodePages = 4
)

var native = binary.NativeEndian

// vetter checks the pages of one transaction, each once.
type pageChecker struct {
	file      io.ReaderAt
	pages     uint64 // in use, by the meta page
	truncated bool
	freelist  uint64
	root      uint64 // of the bucket; 0 if it is absent or inline
	inline    *node
	nodes     map[uint64]*node
}

// node is a branch or leaf page that is sound in itself.
type node struct {
	keys     [][]byte
	children []uint64 // of a branch
	values   [][]byte // of a leaf
}

// newVetter checks the meta page and the root, which may hold only the given bucket.
func newPageChecker(file io.ReaderAt, size int64, bucket []byte) (*pageChecker, error) {
	if size < 4*pageSize {
		return nil, ErrDamaged
	}
	raw := make([]byte, 2*pageSize)
	if _, err := file.ReadAt(raw, 0); err != nil {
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
	v := &pageChecker{
		file:      file,
		pages:     min(native.Uint64(meta[metaPages:]), uint64(size/pageSize)),
		truncated: native.Uint64(meta[metaPages:]) > uint64(size/pageSize),
		freelist:  native.Uint64(meta[metaFreelist:]),
		nodes:     map[uint64]*node{},
	}
	top, err := v.node(native.Uint64(meta[metaRoot:]))
	if err != nil || len(top.keys) == 0 {
		return v, err
	}
	if len(top.values) != 1 || !bytes.Equal(top.keys[0], bucket) || len(top.values[0]) < bucketHeader {
		return nil, ErrDamaged
	}
	if v.root = native.Uint64(top.values[0]); v.root == 0 {
		if v.inline = parseNode(top.values[0][bucketHeader:]); v.inline == nil || v.inline.children != nil {
			return nil, ErrDamaged
		}
	}
	return v, nil
}

// halfMade reports whether a kill cut short bbolt's very first write.
func partlyInitialized(file io.ReaderAt, size int64) bool {
	if size == 0 || size >= 4*pageSize {
		return false
	}
	meta := make([]byte, metaSum+8)
	_, err := file.ReadAt(meta, pageHeader)
	return err == nil && validMeta(meta) && native.Uint64(meta[metaTx:]) == 0
}

func validMeta(m []byte) bool {
	sum := fnv.New64a()
	sum.Write(m[:metaSum])
	return native.Uint32(m) == metaMagic && native.Uint32(m[4:]) == metaFormat &&
		native.Uint32(m[8:]) == pageSize && native.Uint64(m[metaSum:]) == sum.Sum64()
}

// page reads a page and its overflow, of at most limit pages in all.
func (v *pageChecker) page(id, limit uint64) ([]byte, error) {
	if id < 2 || id >= v.pages {
		return nil, ErrDamaged
	}
	raw := make([]byte, pageSize)
	if _, err := v.file.ReadAt(raw, int64(id)*pageSize); err != nil {
		return nil, err
	}
	overflow := uint64(native.Uint32(raw[12:]))
	if native.Uint64(raw) != id || overflow >= min(limit, v.pages-id) {
		return nil, ErrDamaged
	}
	raw = append(raw, make([]byte, overflow*pageSize)...)
	_, err := v.file.ReadAt(raw[pageSize:], int64(id+1)*pageSize)
	return raw, err
}

func (v *pageChecker) node(id uint64) (*node, error) {
	if n := v.nodes[id]; n != nil {
		return n, nil
	}
	raw, err := v.page(id, maxNodePages)
	if err != nil {
		return nil, err
	}
	n := parseNode(raw)
	if n == nil {
		return nil, ErrDamaged
	}
	v.nodes[id] = n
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

// around checks the way down to a key and the pages on either side of it, which
// a cursor may step into and a commit may merge with.
func (v *pageChecker) around(key []byte) error {
	if v.root == 0 {
		return nil
	}
	return v.descend(v.root, key, nil, nil, 0)
}

// descend demands that a page's keys begin with low and stay below high; nil is no limit.
func (v *pageChecker) descend(id uint64, key, low, high []byte, depth int) error {
	n, err := v.node(id)
	if err != nil || depth == 0 && len(n.keys) == 0 {
		return err
	}
	last := len(n.keys) - 1
	if depth > maxDepth || last < 0 || low != nil && !bytes.Equal(n.keys[0], low) ||
		high != nil && bytes.Compare(n.keys[last], high) >= 0 {
		return ErrDamaged
	}
	at, exact := slices.BinarySearchFunc(n.keys, key, bytes.Compare)
	if !exact && at > 0 {
		at--
	}
	for i := max(at-1, 0); i < min(at+2, len(n.children)); i++ {
		limit := high
		if i < last {
			limit = n.keys[i+1]
		}
		if err := v.descend(n.children[i], key, n.keys[i], limit, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// freePages checks the list of pages that a commit may write to.
func (v *pageChecker) freePages() error {
	raw, err := v.page(v.freelist, v.pages*8/pageSize+2)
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
		if id <= last || id >= v.pages {
			return ErrDamaged
		}
		last = id
	}
	return nil
}
