package mkfs

import "github.com/warmdump/warmdump/ufs"

const directBlocks = 12

var zeros [ufs.MaxBlockSize]byte

// slot is the offset of a block pointer, in an inode or an indirect block.
type slot int64

func (fs *FS) nthSlot(first slot, i int64) slot { return first + slot(i*4*int64(fs.Super.Version)) }

// inodeSlot returns the i'th of the inode's 15 pointers. Indexes -2 and -1 are UFS2's attribute blocks.
func (fs *FS) inodeSlot(in *inode, i int64) slot {
	if fs.Super.Version == 1 {
		return fs.nthSlot(slot(in.offset+40), i)
	}
	return fs.nthSlot(slot(in.offset+112), i)
}

// pointer returns the byte offset that s points to, or 0.
func (fs *FS) pointer(s slot) int64 {
	f := fs.fields(fs.pages.view(int64(s)))
	if fs.Super.Version == 1 {
		return f.get32(0) * int64(fs.Super.FragSize)
	}
	return f.get64(0) * int64(fs.Super.FragSize)
}

func (fs *FS) setPointer(s slot, offset int64) {
	f := fs.fields(fs.pages.edit(int64(s)))
	if fs.Super.Version == 1 {
		f.put32(0, offset/int64(fs.Super.FragSize))
	} else {
		f.put64(0, offset/int64(fs.Super.FragSize))
	}
}

// follow returns the offset that s points to. If s is empty and fill is not 0, it first allocates fill zeroed bytes.
func (fs *FS) follow(in *inode, s slot, fill int64) int64 {
	offset := fs.pointer(s)
	if offset == 0 && fill > 0 {
		offset = fs.allocate(in, fill)
		fs.pages.write(offset, zeros[:fill])
		fs.setPointer(s, offset)
	}
	return offset
}

// blockRoom returns the space that the block at logical takes in a file of size bytes.
// Only a file without indirect blocks ends in fragments.
func (fs *FS) blockRoom(size, logical int64) int64 {
	block := fs.Super.BytesMapped(0)
	if size > directBlocks*block {
		return block
	}
	return min(block, roundUp(size-logical, int64(fs.Super.FragSize)))
}

// locate returns the volume offset of a byte of the file. In a hole it allocates a block if fill is set, or returns 0.
func (fs *FS) locate(in *inode, logical int64, fill bool) int64 {
	block := fs.Super.BytesMapped(0)
	within := logical % block
	var room int64
	if fill {
		room = fs.blockRoom(in.Size, logical-within)
	}
	level, s := 0, fs.inodeSlot(in, logical/block)
	if logical >= directBlocks*block {
		logical -= directBlocks * block
		for level = 1; logical >= fs.Super.BytesMapped(level); level++ {
			logical -= fs.Super.BytesMapped(level)
		}
		s = fs.inodeSlot(in, int64(directBlocks+level-1))
	}
	for ; ; level-- {
		offset := fs.follow(in, s, room)
		if offset == 0 {
			return 0
		}
		if level == 0 {
			return offset + within
		}
		s = fs.nthSlot(slot(offset), logical%fs.Super.BytesMapped(level)/fs.Super.BytesMapped(level-1))
	}
}

// write stores data in a file. In a hole it allocates blocks if fill is set, and otherwise fails.
func (fs *FS) write(in *inode, logical int64, data []byte, fill bool) {
	block := fs.Super.BytesMapped(0)
	for len(data) > 0 {
		n := min(int64(len(data)), block-logical%block)
		offset := fs.locate(in, logical, fill)
		if offset == 0 {
			fs.failf("inode %d has a hole at byte %d", in.Ino, logical)
		}
		fs.pages.write(offset, data[:n])
		logical, data = logical+n, data[n:]
	}
}

// extend writes data into a file, which grows if need be.
func (fs *FS) extend(in *inode, logical int64, data []byte) {
	if end := logical + int64(len(data)); end > in.Size {
		fs.resize(in, end)
	}
	fs.write(in, logical, data, true)
}

// resize truncates a file, or extends it with a hole. The bytes past the end in its last block are kept zero.
func (fs *FS) resize(in *inode, size int64) {
	block, old := fs.Super.BytesMapped(0), in.Size
	if size < 0 || size > directBlocks*block+fs.Super.BytesMapped(1)+fs.Super.BytesMapped(2)+fs.Super.BytesMapped(3) {
		fs.failf("no file has %d bytes", size)
	}
	for i, logical := int64(0), int64(0); size < old && logical < old; i++ {
		level := max(int(i)-directBlocks+1, 0)
		fs.freeBlocks(in, fs.inodeSlot(in, i), level, logical, size)
		logical += fs.Super.BytesMapped(level)
	}
	in.Size = size
	kept := min(old, size)
	last := kept - kept%block
	if kept == last {
		return
	}
	end := fs.locate(in, kept, false)
	if end == 0 {
		return
	}
	have, want, offset := fs.blockRoom(old, last), fs.blockRoom(size, last), end-kept%block
	if want > have {
		data, s := fs.pages.read(offset, have), fs.inodeSlot(in, last/block)
		fs.release(in, offset, have)
		fs.setPointer(s, 0)
		fs.pages.write(fs.follow(in, s, want), data)
	} else if size < old {
		fs.release(in, offset+want, have-want)
		fs.pages.write(end, zeros[:offset+want-end])
	}
}

// freeBlocks frees the blocks at and below s that lie wholly past size. The block at s starts at file offset logical.
func (fs *FS) freeBlocks(in *inode, s slot, level int, logical, size int64) {
	offset := fs.pointer(s)
	if offset == 0 || logical+fs.Super.BytesMapped(level) <= size {
		return
	}
	if level > 0 {
		span := fs.Super.BytesMapped(level - 1)
		for i := int64(0); i*span < fs.Super.BytesMapped(level) && logical+i*span < in.Size; i++ {
			fs.freeBlocks(in, fs.nthSlot(slot(offset), i), level-1, logical+i*span, size)
		}
	}
	if logical >= size {
		fs.release(in, offset, fs.blockRoom(in.Size, logical))
		fs.setPointer(s, 0)
	}
}

func (fs *FS) setAttrArea(in *inode, area []byte) {
	block := fs.Super.BytesMapped(0)
	if len(area) > 0 && fs.Super.Version == 1 || int64(len(area)) > 2*block {
		fs.failf("no room for %d bytes of extended attributes", len(area))
	}
	for at, size := int64(0), int64(in.ExtSize); at < size; at += block {
		s := fs.inodeSlot(in, at/block-2)
		fs.release(in, fs.pointer(s), fs.blockRoom(size, at))
		fs.setPointer(s, 0)
	}
	in.ExtSize = int32(len(area))
	for at, size := int64(0), int64(len(area)); at < size; at += block {
		fs.pages.write(fs.follow(in, fs.inodeSlot(in, at/block-2), fs.blockRoom(size, at)), area[at:min(at+block, size)])
	}
}
