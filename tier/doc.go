// Package tier is a read cache in two tiers, RAM and a cache file, in front of
// a slow [source.Source]. It knows nothing of file systems.
//
// As in FS-Cache, a client names a volume, an object and an opaque version, and
// says where the object's bytes lie in the source. It asks for them a [Piece] at
// a time, in one of two ways:
//
//   - [Stream] takes the pieces in the order that the client needs them, reads a
//     window of them in the order that suits the source, and hands them back.
//   - [Volume.Get] reads one piece, and [Volume.Prefetch] says which will be next.
//
// # Guarantees
//
// A piece's bytes are the source's, as they were at some time when the client
// named the same key and version. The client must choose versions that change
// when the bytes do.
//
// A fault of the disk tier causes a miss and one warning, never an error. Bytes
// that the source could not give are never cached. Readers that want the same
// piece at the same time share one fetch, unless it is marked Once.
//
// The RAM tier, the windows of all streams and the read buffers together stay within
// [Options.RAM]. The one exception keeps readers from waiting for each other: when
// the budget is used up, each stream and each call of Get may still hold up to [MaxPiece] bytes.
package tier
