package diskcache

// An archive that is written to the cache's own file system needs the room more.

// expectation is what another writer is going to add to a file system.
type expectation struct {
	device uint64
	bytes  int64
}

// Expect says that so many more bytes are going to be written to the file system
// with this device number. If that is the cache's, it does not grow into them.
func (d *Dir) Expect(device uint64, bytes int64) { d.expected.Store(&expectation{device, bytes}) }

// GiveWay cuts the cache down if less than a twentieth of its file system is free,
// even under a running dump, and reports whether that freed anything. It should
// be called again by the time that headroom more bytes have been written.
func (d *Dir) GiveWay() (freed bool, headroom int64) {
	const leastHeadroom, mostHeadroom = 256 << 10, 64 << 20
	spare, err := try(&d.disk, stepList, func() (spare int64, err error) {
		err = control(d.root, func(fd int) error {
			total, free, err := d.options.space(fd)
			spare = free - total/20
			return err
		})
		return spare, err
	})
	if err != nil {
		return false, mostHeadroom
	}
	if spare > 0 {
		return false, min(max(spare/4, leastHeadroom), mostHeadroom)
	}
	before, err := d.usage()
	if err != nil || len(before.volumes) == 0 {
		return false, mostHeadroom
	}
	_ = d.fit(0) // what it freed before any fault still counts
	after, err := d.usage()
	return err == nil && after.used < before.used, leastHeadroom
}
