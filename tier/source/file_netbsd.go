package source

// These requests are defined in sys/dkio.h.
const (
	getMediaSize  = 0x40086484 // DIOCGMEDIASIZE, _IOR('d', 132, off_t)
	getSectorSize = 0x40046485 // DIOCGSECTORSIZE, _IOR('d', 133, u_int)
)
