package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/pflag"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func parseDumpFlags(line string) (*dumpFlags, error) {
	flags, set := &dumpFlags{}, pflag.NewFlagSet("dump", pflag.ContinueOnError)
	flags.register(set)
	return flags, flags.parse(set, strings.Split(line, " "))
}

func TestDumpFlags(t *testing.T) {
	t.Setenv("TAPE", "")
	// Each result lists the level, the output, the block size, the volume size and the source.
	for line, want := range map[string]string{
		"/usr":                         "0 /dev/sa0 10 0 /usr",
		"usr":                          "0 /dev/sa0 10 0 usr",
		"0.img -3fout":                 "3 out 10 0 0.img",
		"-1 -2f - usr":                 "12 - 10 0 usr",
		"5ubLshf 64 1048576 0 - usr":   "5 - 64 0 usr",
		"--no-cache fb out 010 -- -u":  "0 out 10 0 -u",
		"--stats 1f 2f --refresh o v":  "2 o 10 0 v",
		"--level 7 -a -B 105 -f out v": "7 out 10 100 v",
		"-b 64 -d 6250 -af out v":      "0 out 32 0 v",
		"-d 6250 -b 64 -af out v":      "0 out 64 0 v",
		"-s 2300 -f out v":             "0 out 10 38340 v",
	} {
		f, err := parseDumpFlags(line)
		if got := fmt.Sprint(f.Level, " ", f.file, " ", f.Output.BlockKiB, f.Output.VolumeKiB, " ", f.Source.Operand); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", line, got, err, want)
		}
	}
}

func TestBadDumpFlags(t *testing.T) {
	for line, want := range map[string]string{
		"-0f out":                     "name a device",
		"0ua":                         "name a device",
		"-0f out a b":                 "only one volume",
		"0bf 64":                      "key f needs a value",
		"0zf out v":                   "unknown key z",
		"-1000 v":                     "from 0 to 999",
		"-b 1001 v":                   "from 1 to 1000",
		"-B 10k v":                    "whole number",
		"-B 9 -f out v":               "at least 10 KiB",
		"-h 11 v":                     "from 0 to 10",
		"-f  v":                       "-f is empty",
		"-f out -P cat v":             "-f and -P",
		"-uT 2026-06-01T00:00:00Z v":  "-T and -u",
		"-T yesterday v":              "want a date like",
		"--date 2026-06-01 v":         "want a time",
		"-1R v":                       "level 0",
		"--compress xz v":             "zstd or gzip",
		"--update-on-read-errors vol": "needs -u",
	} {
		if _, err := parseDumpFlags(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestSystemDumpdates(t *testing.T) {
	root := t.TempDir()
	for _, step := range [][2]string{
		{"other", "etc/dumpdates"}, {"var/lib/dumpdates", "var/lib/dumpdates"}, {"etc/dumpdates", "etc/dumpdates"},
	} {
		testenv.Must(t, os.MkdirAll(filepath.Join(root, step[0]), 0o700))
		if got := systemDumpdates(root); got != filepath.Join(root, step[1]) {
			t.Errorf("with %s: got %s", step[0], got)
		}
	}
}

func TestDefaultRAM(t *testing.T) {
	unlimited := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for name, c := range map[string]struct {
		machine uint64
		cgroup  memlimit.Provider
		want    int64
	}{
		"large machine":           {24 << 30, unlimited, 256 << 20},
		"small machine":           {1 << 30, unlimited, 128 << 20},
		"small container":         {24 << 30, memlimit.Limit(512 << 20), 64 << 20},
		"large container":         {24 << 30, memlimit.Limit(8 << 30), 256 << 20},
		"limit above the machine": {1 << 30, memlimit.Limit(8 << 30), 128 << 20},
		"unknown machine":         {0, unlimited, 256 << 20},
		"only the limit is known": {0, memlimit.Limit(128 << 20), 16 << 20},
	} {
		if got := defaultRAM(c.machine, c.cgroup); got != c.want {
			t.Errorf("%s: got %d MiB, want %d", name, got>>20, c.want>>20)
		}
	}
}

func TestProgressLine(t *testing.T) {
	now := time.Date(2026, time.June, 1, 9, 0, 0, 0, time.Local)
	for written, want := range map[int64]string{
		250:  "25.00% done, finished in 1:15 at Mon Jun  1 10:15:00 2026",
		1200: "99.99% done, finished soon",
	} {
		if got := progressLine(written, 1000, now.Add(-25*time.Minute), now); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
