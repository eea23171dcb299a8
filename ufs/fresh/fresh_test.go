package fresh_test

import (
	"cmp"
	"encoding/binary"
	"testing"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

var (
	monday  = time.Date(2020, 6, 1, 23, 0, 0, 0, time.UTC)
	tuesday = monday.Add(24 * time.Hour)
	longAgo = ufs.Time{Sec: 1e9, Nsec: 1}
)

// night is what one level 0 finds: a volume with an old file, a newer one, and the file under test.
type night struct {
	fresh.Evidence
	old, newest, file ufs.Attr
	fresh.File
}

type change func(*night)

func unchanged(*night) {}

// run returns the decision of a night, and its verdict on the file. Unless it is changed, the volume is a clean image.
func run(t *testing.T, last *fresh.State, nonce uint64, changes ...change) (*fresh.Decision, fresh.Verdict) {
	n := night{
		Evidence: fresh.Evidence{Now: tuesday, Nonce: nonce, Full: true, Source: fresh.Source{
			Image: 1, Super: &ufs.Superblock{Version: 2, Clean: true, LastWrite: monday},
		}},
		old:    ufs.Attr{Ino: 10, Ctime: longAgo},
		newest: ufs.Attr{Ino: 11, Ctime: ufs.Time{Sec: monday.Unix() - 3600, Nsec: 1}},
		file:   ufs.Attr{Ino: 12, Mode: ufs.TypeFile, Size: 100, Ctime: longAgo},
	}
	for _, c := range changes {
		c(&n)
	}
	summariser := fresh.NewSummariser(last)
	var in ufs.Inode
	for _, a := range []ufs.Attr{n.old, n.newest, n.file} {
		in = ufs.Inode{Attr: a, Raw: make([]byte, 256)}
		binary.LittleEndian.PutUint64(in.Raw[32:], uint64(a.Atime.Sec))
		binary.LittleEndian.PutUint64(in.Raw[48:], uint64(a.Ctime.Sec))
		summariser.Add(&in, n.Super.Digest(in.Raw, 0))
	}
	n.Inodes = summariser.Summary()
	d := fresh.Decide(last, n.Evidence)
	v, digest := d.Judge(&in, n.File), uint32(n.Super.Digest(in.Raw, 0))
	if !d.Describes(v.Version, digest) || d.Describes(v.Version, digest+1) || v.Trust == tier.RAMOnly && v.Stamp != nonce {
		t.Errorf("%+v does not describe just its inode, or would be believed in RAM by another run", v)
	}
	return d, v
}

func all(changes ...change) change {
	return func(n *night) {
		for _, c := range changes {
			c(n)
		}
	}
}

func written(n *night)      { n.Image, n.Super.LastWrite = 2, monday.Add(time.Hour) }
func touched(n *night)      { n.Image++ }
func device(n *night)       { n.Image, n.Device = 0, true }
func unclean(n *night)      { n.Super.Clean = false }
func mountedHere(n *night)  { n.MountedHere = true }
func remounted(n *night)    { n.Super.LastMount = tuesday }
func incremental(n *night)  { n.Full = false }
func large(n *night)        { n.file.Size = fresh.LargeFile }
func justChanged(n *night)  { n.file.Ctime.Sec = monday.Add(-fresh.SettleTime).Unix() }
func wholeSeconds(n *night) { n.old.Ctime.Nsec, n.newest.Ctime.Nsec, n.file.Ctime.Nsec = 0, 0, 0 }
func allChanged(n *night)   { n.old.Ctime.Nsec, n.newest.Ctime.Nsec, n.file.Ctime.Nsec = 2, 2, 2 }
func directory(n *night)    { n.file.Mode, n.LinkCheck = ufs.TypeDir, fresh.LinksChecked }
func noLinkCheck(n *night)  { n.LinkCheck = fresh.LinksUnchecked }
func linksDiffer(n *night)  { n.LinkCheck = fresh.LinksDiffer }

// TestRules follows docs/freshness.md. Each row gives what holds on both of two nights, what differs
// on the second, whether the first night's copy of the file is then believed, and the reason.
func TestRules(t *testing.T) {
	const believed, reread = true, false
	for _, c := range []struct {
		rule         string
		both, second change
		believed     bool
		reason       fresh.Reason
	}{
		{"2: an unchanged inode keeps its data", unchanged, written, believed, fresh.InodeUnchanged},
		{"2: so it does on a mounted device", all(device, mountedHere), unchanged, believed, fresh.InodeUnchanged},
		{"2: reading a file keeps it warm", unchanged, all(written, func(n *night) { n.file.Atime.Sec++ }), believed, fresh.InodeUnchanged},
		{"2: any other change makes it cold", unchanged, all(written, func(n *night) { n.file.Ctime.Sec++ }), reread, fresh.InodeUnchanged},

		{"3: an inode that has just changed proves nothing", all(justChanged, device), unchanged, reread, fresh.JustChanged},
		{"3: nor does it on an unclean image", all(justChanged, unclean), unchanged, reread, fresh.JustChanged},
		{"3: nor on a touched image", justChanged, touched, reread, fresh.JustChanged},
		{"3: a clean, untouched image is served", justChanged, unchanged, believed, fresh.JustChanged},
		{"3: the copy is not believed once the inode has settled", justChanged, written, reread, fresh.InodeUnchanged},
		{"3: a second earlier is not just", all(justChanged, func(n *night) { n.file.Ctime.Sec-- }), written, believed, fresh.InodeUnchanged},
		{"3: the host's clock counts if it is earlier", func(n *night) { n.Now = longAgo.Time() }, written, reread, fresh.JustChanged},

		{"4: a snapshot is never cached", func(n *night) { n.file.Flags = ufs.FlagSnapshot }, unchanged, reread, fresh.WrittenBehindInode},
		{"4: nor is a journal or quota file", func(n *night) { n.VolatileName = true }, unchanged, reread, fresh.WrittenBehindInode},
		{"4: a large file is believed in a rerun", large, unchanged, believed, fresh.MayBeSwapOrImage},
		{"4: also on a device", all(large, device), unchanged, believed, fresh.MayBeSwapOrImage},
		{"4: a touched image is no rerun", large, touched, reread, fresh.LargeFilesSuspect},
		{"4: nor is a new superblock", all(large, device), func(n *night) { n.Super.Raw = []byte{1} }, reread, fresh.LargeFilesSuspect},
		{"4: nor a change of any inode", all(large, device), func(n *night) { n.newest.Ctime.Sec++ }, reread, fresh.LargeFilesSuspect},
		{"4: an unclean volume has no rerun", all(large, device, unclean), unchanged, reread, fresh.LargeFilesSuspect},
		{"4: nor has a mounted one", all(large, device, mountedHere), unchanged, reread, fresh.LargeFilesSuspect},
		{"4: nor has an image whose timestamps prove nothing", all(large, func(n *night) { n.Image = 0 }), unchanged, reread, fresh.LargeFilesSuspect},
		{"4: an incremental believes large files", large, all(written, incremental), believed, fresh.InodeUnchanged},

		{"5: another fs_id is another volume", unchanged, func(n *night) { n.Super.ID[1]++ }, reread, fresh.OtherVolume},
		{"5: some sampled inode must be as it was", unchanged, all(written, allChanged), reread, fresh.NotShownSame},
		{"5: whole seconds will do in an untouched image", wholeSeconds, unchanged, believed, fresh.InodeUnchanged},
		{"5: but not in a touched one", wholeSeconds, touched, reread, fresh.NotShownSame},
		{"5: and never on a device", all(wholeSeconds, device), unchanged, reread, fresh.NotShownSame},
		{"5: clones can make a newer whole second alike", func(n *night) { n.file.Ctime = ufs.Time{Sec: n.newest.Ctime.Sec} }, written, reread, fresh.JustChanged},

		{"6: the last write went back", unchanged, func(n *night) { n.Super.LastWrite = monday.Add(-time.Second) }, reread, fresh.RolledBack},
		{"6: the newest ctime went back", unchanged, func(n *night) { n.newest = n.old }, reread, fresh.RolledBack},
		{"6: a sampled ctime went back", unchanged, func(n *night) { n.old.Ctime.Nsec-- }, reread, fresh.RolledBack},
		{"6: the clean flag changed", unchanged, unclean, reread, fresh.CleanFlagChanged},
		{"6: unless it is mounted here", unchanged, all(unclean, mountedHere), believed, fresh.InodeUnchanged},
		{"6: the fsck flag changed", unchanged, func(n *night) { n.Super.NeedsCheck = true }, reread, fresh.FsckFlagChanged},
		{"6: directories that agree with the links are believed", directory, written, believed, fresh.InodeUnchanged},
		{"6: but not after an unclean volume is mounted anew", all(directory, unclean), remounted, reread, fresh.Remounted},
		{"6: files are still believed then", unclean, remounted, believed, fresh.Remounted},
		{"6: as are directories, if it was clean", directory, remounted, believed, fresh.InodeUnchanged},
		{"6: directories that disagree are read again", all(directory, device), linksDiffer, reread, fresh.DirectoryUnverified},
		{"6: a mount believes them in a rerun", all(directory, noLinkCheck), unchanged, believed, fresh.DirectoryUnverified},
		{"6: and only then", all(directory, noLinkCheck), written, reread, fresh.DirectoryUnverified},
		{"6: the same goes for the root", all(directory, func(n *night) { n.file.Ino = ufs.RootIno }), written, reread, fresh.DirectoryUnverified},

		{"7: a file with damaged pointers is never cached", func(n *night) { n.ExtentsDamaged = true }, unchanged, reread, fresh.Damaged},
		{"a refresh believes nothing", unchanged, func(n *night) { n.Refresh = true }, reread, fresh.Refreshed},
		{"nor does an audit", unchanged, all(allChanged, touched, func(n *night) { n.Audit = true }), reread, fresh.Auditing},
	} {
		d, stored := run(t, nil, 1, c.both)
		// The third night repeats the second, and must not come to another view of the first one's copy.
		for night := uint64(2); night <= 3; night++ {
			var wanted fresh.Verdict
			d, wanted = run(t, fresh.ParseState(d.Next.Encode()), night, c.both, c.second)
			// The discarding of records is not counted on, because a new salt must be enough.
			got := stored.Trust != tier.RAMOnly && wanted.Trust != tier.RAMOnly && stored.Version == wanted.Version &&
				(wanted.Trust == tier.ByVersion || stored.Stamp == wanted.Stamp)
			if reason := cmp.Or(d.Reason, wanted.Reason); got != c.believed || night == 2 && reason != c.reason {
				t.Errorf("rule %s: on night %d, believed is %t, because %q", c.rule, night, got, reason)
			}
		}
	}
}

func TestSamplesAreTheNewestInodesAndOthers(t *testing.T) {
	const inodes, perKind = 5000, 48
	summariser := fresh.NewSummariser(nil)
	for ino := range ufs.Ino(inodes) {
		summariser.Add(&ufs.Inode{Attr: ufs.Attr{Ino: ino, Ctime: ufs.Time{Sec: int64(ino), Nsec: 1}}}, 0)
	}
	samples := summariser.Summary().Samples
	if n := len(samples); n < 2*perKind-5 || n > 2*perKind || samples[n-perKind].Ino != inodes-perKind || samples[0].Ino > inodes/4 {
		t.Errorf("got %v", samples)
	}
}

func TestTheStateOfVersion1IsReadWhole(t *testing.T) {
	const stored = `{"salt":1,"dir_salt":2,"image":3,"stamp":4,"id":[5,6],"last_write":7,"last_mount":8,"newest_ctime":9,` +
		`"clean":true,"needs_check":true,"witnesses":[{"i":10,"t":11}]}`
	if got := fresh.ParseState([]byte(stored)).Encode(); string(got) != stored {
		t.Errorf("got %s", got)
	}
}

func TestRawSources(t *testing.T) {
	image, named := fresh.Raw{Identity: 1, Reliable: true}, fresh.Raw{NamedVersion: "monday"}
	for name, c := range map[string]struct {
		first, second fresh.Raw
		believed      bool
	}{
		"an untouched image":         {image, image, true},
		"a touched image":            {image, fresh.Raw{Identity: 2, Reliable: true}, false},
		"an image just written":      {fresh.Raw{Identity: 1}, fresh.Raw{Identity: 1}, false},
		"a device":                   {fresh.Raw{}, fresh.Raw{}, false},
		"the same named version":     {named, fresh.Raw{NamedVersion: "monday", Identity: 2}, true},
		"another named version":      {named, fresh.Raw{NamedVersion: "tuesday"}, false},
		"the same name, but resized": {named, fresh.Raw{NamedVersion: "monday", Size: 1}, false},
		"a refresh":                  {named, fresh.Raw{NamedVersion: "monday", Refresh: true}, false},
	} {
		state, _, _ := c.first.Decide(nil)
		if _, discard, _ := c.second.Decide(state); (c.second.Provable() && !discard) != c.believed {
			t.Errorf("%s: want believed to be %t", name, c.believed)
		}
	}
}
