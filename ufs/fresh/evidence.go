package fresh

import (
	"encoding/json"
	"time"

	"github.com/warmdump/warmdump/ufs"
)

// Source is what is known of a volume before its inodes are read.
type Source struct {
	Super *ufs.Superblock
	// Image identifies an image file for as long as it is untouched. It is 0 for
	// a device, and for a file whose timestamps are too recent to prove that.
	Image  uint64
	Device bool
	// MountedHere says that this host has the volume mounted read-write.
	MountedHere bool
}

// Live reports whether the volume may be mounted read-write somewhere, or is a copy of one that was.
func (s Source) Live() bool { return s.MountedHere || !s.Super.Clean }

// MayBeWritten reports whether a kernel may be writing to these very bytes. Such a volume is
// expected to change while it is read. Any other must not, and a change is an error.
func (s Source) MayBeWritten() bool { return s.MountedHere || !s.Super.Clean && s.Device }

// Consistent reports whether the volume should need no repair. An inconsistency
// in it is then damage, and not a change that was caught half done.
func (s Source) Consistent() bool { return !s.Live() && !s.Super.NeedsCheck }

// Evidence is all that one run knows when it decides.
type Evidence struct {
	Source
	Inodes Summary
	// Now is the host's clock.
	Now time.Time
	// Nonce is a random number that is drawn anew for each run.
	Nonce uint64
	// Full says that large files must be right even if they changed under an
	// unchanged inode, as in a level 0 or a mount.
	Full bool
	// Refresh says that the user has asked for the cache to be emptied.
	Refresh bool
	// Audit says that the run compares the cache with the source, and must believe none of it.
	Audit bool
}

// State is what one run saves in the cache for the next. Its JSON is a part of the cache's format.
type State struct {
	// Salt is mixed into every version, and DirSalt into those of directories. A new
	// salt invalidates the old records, whether or not they can be removed.
	Salt    uint64 `json:"salt"`
	DirSalt uint64 `json:"dir_salt"`
	Image   uint64 `json:"image"`
	// Stamp is the rerun stamp (see Decision) of the last run that checked the large files.
	Stamp        uint64    `json:"stamp"`
	ID           [2]uint32 `json:"id"`
	LastWrite    int64     `json:"last_write"`
	LastMount    int64     `json:"last_mount"`
	NewestChange int64     `json:"newest_ctime"`
	Clean        bool      `json:"clean"`
	NeedsCheck   bool      `json:"needs_check"`
	Samples      []Sample  `json:"witnesses"`
}

// ParseState returns nil if the data is absent or damaged.
func ParseState(data []byte) (s *State) {
	if json.Unmarshal(data, &s) != nil {
		return nil
	}
	return s
}

// Encode returns the bytes for [ParseState].
func (s *State) Encode() []byte {
	data, _ := json.Marshal(s) // Numbers and booleans cannot fail to encode.
	return data
}
