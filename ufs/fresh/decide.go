package fresh

import (
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// Decision is the outcome for one run on one volume. It does not change once it is made.
type Decision struct {
	// Next is the state to save for the next run.
	Next State
	// Discard says that no stored record may be believed.
	Discard bool
	// Reason explains why less is believed than usual. It is empty if there is nothing to tell.
	Reason Reason

	today Evidence
	// rerunStamp is equal in two runs only if nothing was written between them. It
	// is 0 for a volume that cannot show that.
	rerunStamp uint64
}

// Decide compares today's evidence with the last run's state, which is nil if there is none.
func Decide(last *State, today Evidence) *Decision {
	super := today.Super
	d := &Decision{today: today, Next: State{
		Image: today.Image, ID: super.ID, LastWrite: super.LastWrite.Unix(), LastMount: super.LastMount.Unix(),
		Clean: super.Clean, NeedsCheck: super.NeedsCheck, NewestChange: today.Inodes.NewestChange.Sec, Samples: today.Inodes.Samples,
	}}
	if !today.Live() && (today.Image != 0 || today.Device) {
		d.rerunStamp = xxh3.HashSeed(super.Raw, mix(today.Inodes.Fingerprint)^today.Image) | 1
	}
	if d.Discard = last == nil; last != nil {
		d.Next.Salt, d.Next.DirSalt, d.Next.Stamp = last.Salt, last.DirSalt, last.Stamp
		if today.Audit {
			return d
		}
		d.Reason = d.reasonToDiscard(last)
		d.Discard = d.Reason != ""
	}
	switch {
	case d.Discard:
		d.Next.Salt = mix(today.Nonce)
	case !last.Clean && last.LastMount != d.Next.LastMount: // See rule 6.
		d.Reason, d.Next.DirSalt = Remounted, today.Nonce<<32
	case today.Full && today.Inodes.AnyLarge && (d.rerunStamp == 0 || d.rerunStamp != last.Stamp): // See rule 4.
		d.Reason = LargeFilesSuspect
	}
	if today.Full {
		d.Next.Stamp = d.rerunStamp
	}
	return d
}

// reasonToDiscard applies rules 5 and 6: the volume must be the same one, with no sign of a crash or a rollback.
func (d *Decision) reasonToDiscard(last *State) Reason {
	now, resampled := &d.Next, d.today.Inodes.Resampled
	imageUntouched := now.Image != 0 && now.Image == last.Image
	switch {
	case d.today.Refresh:
		return Refreshed
	case now.ID != last.ID:
		return OtherVolume
	case now.LastWrite < last.LastWrite || now.NewestChange < last.NewestChange || slices.ContainsFunc(resampled, Resample.wentBack):
		return RolledBack
	case !imageUntouched && !slices.ContainsFunc(resampled, Resample.showsSameVolume):
		return NotShownSame
	case now.Clean != last.Clean && !d.today.MountedHere:
		return CleanFlagChanged
	case now.NeedsCheck != last.NeedsCheck:
		return FsckFlagChanged
	}
	return ""
}

// settledBefore returns the ctime, in seconds, before which a change has surely reached the disk.
// It goes by the volume's clock, and also by the host's in case the volume's runs ahead.
func (d *Decision) settledBefore() int64 {
	return min(d.Next.LastWrite, d.today.Now.Unix()) - int64(SettleTime/time.Second)
}
