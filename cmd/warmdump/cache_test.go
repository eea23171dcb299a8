package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// The tests must not depend on how full the host is. init also runs when the test binary acts as warmdump.
func init() {
	diskcache.FileSystemSpace = func(int) (total, free int64, err error) { return 1 << 50, 1 << 49, nil }
}

func TestSmallerBudgetReportsAVolumeThatItRemoves(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, os.Chmod(dir, 0o700), os.WriteFile(dir+"/warmdump-0123456789abcdef.cache", noise(2048), 0o600))
	out, err := warmdump(t, t.TempDir(), "cache", "ls", "--cache-dir", dir, "--cache-size", "1MiB").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "unknown format") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestParseAge(t *testing.T) {
	const day, refused = 24 * time.Hour, -1
	for text, want := range map[string]time.Duration{
		"30d": 30 * day, "2w": 14 * day, "12h": 12 * time.Hour, "1h30m": 90 * time.Minute, "1.5d": 36 * time.Hour,
		"2 weeks": 14 * day, " 1 day 2 hours ": 26 * time.Hour, "0s": 0, "6mo": 180 * day, "5ms": 5 * time.Millisecond,
		"99999y": 1 << 62,
		"":       refused, "30": refused, "-1d": refused, "6M": refused, "d": refused, "1d2": refused, "soon": refused,
	} {
		got, err := parseAge(text)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("parseAge(%q) = %v, %v", text, got, err)
		}
	}
}
