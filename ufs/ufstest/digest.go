package ufstest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
)

// hugeFile is the size above which hashing a file's holes would take too long.
const hugeFile = 256 << 20

// Digest computes a regular file's Content, which is its SHA-256 with holes read as zeros. Above 256 MiB it hashes
// only the sectors that are not all zero, with their offsets. The listings give no digest for such a file.
type Digest struct {
	size, hashed int64
	sum          hash.Hash
}

// NewDigest returns a Digest for a file of size bytes.
func NewDigest(size int64) *Digest { return &Digest{size: size, sum: sha256.New()} }

// Add hashes the file's bytes at offset, which must be a multiple of 512 and past all earlier data. Gaps are holes.
func (d *Digest) Add(offset int64, data []byte) {
	const sector = 512
	if d.size <= hugeFile {
		d.addZerosUpTo(offset)
		d.sum.Write(data)
		d.hashed += int64(len(data))
		return
	}
	for at := 0; at < len(data); at += sector {
		if part := data[at:min(at+sector, len(data))]; !isZero(part) {
			d.sum.Write(binary.BigEndian.AppendUint64(nil, uint64(offset)+uint64(at)))
			d.sum.Write(part)
		}
	}
}

// Sum returns the digest in hexadecimal. Nothing may be added afterwards.
func (d *Digest) Sum() string {
	if d.size <= hugeFile {
		d.addZerosUpTo(d.size)
	}
	return hex.EncodeToString(d.sum.Sum(nil))
}

func (d *Digest) addZerosUpTo(offset int64) {
	for d.hashed < offset {
		n, _ := d.sum.Write(zeros[:min(int64(len(zeros)), offset-d.hashed)])
		d.hashed += int64(n)
	}
}
