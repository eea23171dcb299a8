package dump

import (
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// dumpDate dates a copy or snapshot when it was taken, not when it is dumped.
// Otherwise changes made in between would be in neither this dump nor the next.
func dumpDate(t *locate.Target, newestChange ufs.Time, base, now time.Time) time.Time {
	if !t.Taken.IsZero() {
		return time.Unix(t.Taken.Unix(), 0)
	}
	date := min(now.Unix(), t.Super.LastWrite.Unix(), newestChange.Sec)
	if !t.Super.Clean {
		date -= int64(fresh.SettleTime / time.Second)
	}
	return time.Unix(max(date, base.Unix(), 1), 0)
}
