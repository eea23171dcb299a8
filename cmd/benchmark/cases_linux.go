package main

import (
	"slices"
	"strings"
)

// allCases lists every case. Within a wave, the cases start in this order.
func allCases(home string) []benchCase {
	var cases []benchCase
	add := func(kind, volume, device string, measure func(t *trial, device string), needs ...string) {
		c := benchCase{
			name: strings.TrimSuffix(kind+"/"+volume+"/"+device, "/"), volume: volume, needs: needs,
			measure: func(t *trial) { measure(t, device) },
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
	add("resident", home, "", timeResident)
	add("modes", home, "", timeModes)
	for _, volume := range append(aged, "aged"+large) {
		add("week", volume, "", timeWeek, "fuse")
	}
	for _, volume := range []string{home, "small"} {
		add("restore", volume, "", timeRestore, "tar", "restore", "root")
		add("verify", volume, "", timeVerify)
	}
	for _, model := range models {
		add("mount", "big", model, timeTree("cat mnt/big0.bin mnt/big1.bin >/dev/null"))
		// GNU tar writes to a pipe, because it reads no file if its archive is /dev/null.
		add("mount", "small", model, timeTree("set -- mnt/*; tar -cf - ${@:1:2} | cat >/dev/null"), "tar")
		add("mount", home, model, timeTree("tar -cf - mnt | cat >/dev/null"), "tar")
		add("raw", home, model, dumpThrough(warmdumpRaw), "ext4")
		add("rclone", home, model, dumpThrough(rclone), "ext4", "rclone")
		add("nbdkit", home, model, dumpThrough(nbdkit), "ext4", "nbdkit", "nbdfuse")
	}
	for _, kind := range []string{"aged", "small", "big"} {
		for _, device := range devices {
			add("dump", kind+large, device, timeDump)
			if device != local { // The ext4 image has holes, which would cost nothing to read on the local disk.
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
