package tier

// Since returns what has been counted after earlier was taken.
func (s Stats) Since(earlier Stats) Stats {
	return Stats{
		SourceBytes: s.SourceBytes - earlier.SourceBytes, SourceReads: s.SourceReads - earlier.SourceReads,
		RAMHits: s.RAMHits - earlier.RAMHits, RAMHitBytes: s.RAMHitBytes - earlier.RAMHitBytes,
		DiskHits: s.DiskHits - earlier.DiskHits, DiskHitBytes: s.DiskHitBytes - earlier.DiskHitBytes,
		Misses: s.Misses - earlier.Misses, MissBytes: s.MissBytes - earlier.MissBytes,
		WrittenBytes: s.WrittenBytes - earlier.WrittenBytes,
	}
}
