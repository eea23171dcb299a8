package report

import (
	"fmt"
	"strings"
)

const (
	// bigBytes is the size of the data on the volume "big", at scale 1.
	bigBytes = 600e6
	// These are the transfer rates of the modelled disks, in bytes a second.
	hddRate, cloudRate = 180e6, 125 << 20
)

// target is a row of the page's first table.
type target struct {
	Work, Goal string
	// Result is for the volume that the target was set on, and Generated for "aged".
	Result, Generated string
}

// A ratio divides one figure by another. A "*" in their names stands for the name of an aged volume.
type ratio struct{ of, to string }

// worst returns the largest of some ratios. If bound is set, a divisor hit its
// time limit, so the true value is less.
func (r *Results) worst(volume string, ratios []ratio) (value float64, bound, ok bool) {
	for _, q := range ratios {
		of, hasOf := r.Figures[strings.ReplaceAll(q.of, "*", volume)]
		to, hasTo := r.Figures[strings.ReplaceAll(q.to, "*", volume)]
		if !hasOf || !hasTo || of.TimedOut {
			return 0, false, false
		}
		if x := of.Seconds / to.Seconds; x > value {
			value, bound = x, to.TimedOut
		}
	}
	return value, bound, true
}

func verdict(figure string, met bool) string {
	if met {
		return figure + " met"
	}
	return figure + " **missed**"
}

// judge formats the worst of the ratios, and says whether it is within the target.
func (r *Results) judge(volume string, most float64, ratios []ratio) string {
	value, bound, ok := r.worst(volume, ratios)
	switch {
	case !ok:
		return absent
	case bound && value > most:
		return "under " + round(value) + ", undecided"
	case bound:
		return verdict("under "+round(value), true)
	case value > most && round(value) == round(most):
		return verdict(fmt.Sprintf("%.3f", value), false)
	}
	return verdict(round(value), value <= most)
}

func (r *Results) targets() []target {
	var rows []target
	atMost := func(work string, most float64, of string, ratios ...ratio) {
		row := target{Work: work, Goal: fmt.Sprintf("≤ %.3g × %s", most, of), Result: r.judge(r.Home, most, ratios)}
		if generated := r.judge("aged", most, ratios); r.Home != "aged" && generated != absent && strings.Contains(ratios[0].of, "*") {
			row.Generated = generated
		}
		rows = append(rows, row)
	}
	ofStream := func(work string, most float64, figure, volume, model string) {
		atMost(work+", `"+model+"`", most, "stream", ratio{figure, "stream/" + volume + "/" + model + "/dd"})
	}
	home := "`" + r.Home + "` "

	ofStream(home+"level 0, cold", 2, "dump/*/hdd/cold", "*", "hdd")
	ofStream(home+"level 0, cold", 0.9, "dump/*/cloud/cold", "*", "cloud")
	ofStream(home+"level 0, warm-disk", 0.3, "dump/*/hdd/warm-disk", "*", "hdd")
	ofStream(home+"level 0, warm-disk", 0.25, "dump/*/cloud/warm-disk", "*", "cloud")
	ofStream(home+"level 1 on night 7, warm-disk", 0.55, "week/*/hdd/warm-disk", "*", "hdd")
	ofStream("`small`, cold", 0.5, "dump/small/cloud/cold", "small", "cloud")
	atMost("`small`, warm-disk, `cloud`", 0.4, "cold", ratio{"dump/small/cloud/warm-disk", "dump/small/cloud/cold"})
	rows = append(rows, r.bigFiles("hdd", hddRate), r.bigFiles("cloud", cloudRate))
	atMost(home+"in the page cache, `--no-cache`", 2, "`dd bs=1M`", ratio{"resident/*/uncached", "resident/*/dd"})
	for _, model := range []string{"hdd", "cloud"} {
		var filling []ratio
		for _, volume := range []string{"*", "big", "small"} {
			filling = append(filling, ratio{"dump/" + volume + "/" + model + "/cold", "dump/" + volume + "/" + model + "/uncached"})
		}
		atMost("filling the cache, worst volume, `"+model+"`", 1.1, "`--no-cache`", filling...)
	}
	atMost(home+"warm-RAM", 1, "warm-pagecache", ratio{"modes/*/warm-RAM", "modes/*/warm-pagecache"})
	atMost(home+"warm-pagecache", 1, "warm-disk", ratio{"modes/*/warm-pagecache", "modes/*/warm-disk"})
	ofStream(home+"cold with `-C 16`", 11.5/2, "tight/*/hdd/cold", "*", "hdd")
	atMost("the same", 0.5, "Debian's dump", ratio{"tight/*/hdd/cold", "peer/*/hdd/dump"})

	rows = append(rows, r.restoring(r.Home), r.restoring("small"))
	atMost("verify, worst volume", 1.15, "a plain read", ratio{"verify/*/warmdump", "verify/*/dd"}, ratio{"verify/small/warmdump", "verify/small/dd"})

	ofStream("`tar` of a mounted "+strings.TrimSpace(home)+", cold", 5, "mount/*/hdd/cold", "*", "hdd")
	ofStream("the same, warm-disk", 0.8, "mount/*/hdd/warm-disk", "*", "hdd")
	atMost("Debian's dump through `--raw`, cold, `hdd`", 1/2.2, "without", ratio{"raw/*/hdd/cold", "peer/*/hdd/dump"})
	atMost("the same, warm-disk", 0.1, "without", ratio{"raw/*/hdd/warm-disk", "peer/*/hdd/dump"})
	for _, peer := range []string{"rclone", "nbdkit"} {
		var ratios []ratio
		for _, model := range []string{"hdd", "cloud"} {
			for _, mode := range []string{"cold", "warm-disk", "warm-pagecache", "warm-RAM"} {
				ratios = append(ratios, ratio{"raw/*/" + model + "/" + mode, peer + "/*/" + model + "/" + mode})
			}
		}
		atMost("`--raw`, worst mode and model", 1, peer, ratios...)
	}
	return rows
}

func (r *Results) bigFiles(model string, rate float64) target {
	row := target{Work: "`big`, cold, `" + model + "`", Goal: fmt.Sprintf("≥ 95%% of %.0f MB/s", rate/1e6), Result: absent}
	if f, ok := r.Figures["dump/big/"+model+"/cold"]; ok {
		share := bigBytes * r.Scale / f.Seconds / rate
		row.Result = verdict(fmt.Sprintf("%.1f%%", 100*share), share >= 0.95)
	}
	return row
}

func (r *Results) restoring(volume string) target {
	row := target{Work: "restore of `" + volume + "`", Goal: "≤ 0.5 × Debian's, or ≤ 1.15 × `tar -x`", Result: absent}
	toDebian, _, ok := r.worst(volume, []ratio{{"restore/*/warmdump", "restore/*/restore"}})
	if toTar, _, also := r.worst(volume, []ratio{{"restore/*/warmdump", "restore/*/tar"}}); ok && also {
		row.Result = verdict(round(toDebian)+", "+round(toTar), toDebian <= 0.5 || toTar <= 1.15)
	}
	return row
}
