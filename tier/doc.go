// Package tier is a read cache in two tiers, RAM and a cache file, in front of
// a slow disk. It knows nothing of file systems.
//
// As in FS-Cache, a client names a volume, an object and an opaque version, and
// says where the object's bytes lie in the source. It asks for them a [Piece] at
// a time, in one of two ways:
//
//   - [Stream] takes the pieces in the order that the client needs them, reads a
//     window of them in the order that suits the disk, and hands them back.
//   - [Volume.Get] reads one, and [Volume.Prefetch] says which will be next.
//
// # Guarantees
//
// A piece's bytes are the source's, as they were at some time when the client
// named the same key and version. Choosing versions that change when the bytes
// do is the client's part.
//
// A fault of the disk tier is a miss and one warning, never an error. Bytes
// that the source could not give are never cached. Readers that want the same
// piece at once share one fetch, unless it is marked Once.
//
// Read windows, buffers and the RAM tier together follow [Options.RAM].
package tier
