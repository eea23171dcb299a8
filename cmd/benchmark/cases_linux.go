package main

import (
	"slices"
	"strings"
)

// allCases lists the matrix. Within a wave, cases start in this order.
func allCases(home string) []benchCase {
	var cases []benchCase
	add := func(kind, volume, device string, measure func(*trial, string) error, needs ...string) {
		c := benchCase{
			name: strings.TrimSuffix(kind+"/"+volume+"/"+device, "/"), volume: volume, needs: needs,
			measure: func(t *trial) error { return measure(t, device) },
		}
		modelled := slices.Contains(models, device)
		if modelled {
			c.needs = append(c.needs, "fuse")
		}
		switch {
		case !modelled || !isLarge(volume):
		case kind == "peer" || kind == "dump" && isAged(volume) && device == "hdd":
			c.wave = seeking
		default:
			c.wave = streaming
		}
		cases = append(cases, c)
	}
	whole := func(measure func(*trial) error) func(*trial, string) error {
		return func(t *trial, _ string) error { return measure(t) }
	}
	aged := slices.Compact([]string{home, "aged"})

	for _, volume := range slices.Concat(aged, []string{"big", "small"}) {
		for _, device := range devices {
			add("stream", volume, device, timeStream)
			add("dump", volume, device, timeDump)
			add("peer", volume, device, timePeer, "ext4")
		}
	}
	add("tight", home, "hdd", timeTight)
	add("output", home, "hdd", timeOutputs)
	add("output", home, local, timeOutputs)
	add("resident", home, "", whole(timeResident))
	add("modes", home, "", whole(timeModes))
	for _, volume := range append(aged, "aged"+large) {
		add("week", volume, "", whole(timeWeek), "fuse")
	}
	for _, volume := range []string{home, "small"} {
		add("restore", volume, "", whole(timeRestore), "tar", "restore", "root")
		add("verify", volume, "", whole(timeVerify))
	}
	for _, model := range models {
		add("mount", "big", model, catBigFiles)
		add("mount", "small", model, tarSmallFiles, "tar")
		add("mount", home, model, tarWholeTree, "tar")
		add("raw", home, model, dumpThrough(warmdumpRaw), "ext4")
		add("rclone", home, model, dumpThrough(rclone), "ext4", "rclone")
		add("nbdkit", home, model, dumpThrough(nbdkit), "ext4", "nbdkit", "nbdfuse")
	}
	for _, kind := range []string{"aged", "small", "big"} {
		for _, device := range devices {
			add("dump", kind+large, device, timeDump)
			if device != local { // where the twin's holes would cost nothing to read
				add("peer", kind+large, device, timePeer, "ext4")
			}
		}
	}
	for _, kind := range []string{"small", "aged", "big"} {
		for _, device := range devices {
			add("stream", kind+large, device, timeStream)
		}
	}
	return cases
}
