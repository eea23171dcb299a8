package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// recipe returns the shell blocks of a section of docs/recipes.md.
func recipe(t *testing.T, heading string) (blocks []string) {
	page := testenv.ReadFile(t, filepath.Join(testenv.Checkout(), "docs", "recipes.md"))
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// TestCronRecipe runs the page's own text for five weeks, with a date(1) that prints the simulated time.
func TestCronRecipe(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "restore")
	testenv.Tool(t, "zstd")
	blocks := recipe(t, "Nightly, from cron")
	if len(blocks) != 5 {
		t.Fatalf("the recipe has %d blocks", len(blocks))
	}
	nightly, newest, thursday, stock, prune := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]

	dir, first := t.TempDir(), time.Date(2026, time.May, 31, 2, 30, 0, 0, time.UTC) // This is a Sunday.
	backup := filepath.Join(dir, "backup")
	options := mkfs.Options{Size: 4 << 20, Time: first.Add(-time.Hour)}
	home, others := mkfs.New(t, options), mkfs.New(t, options)
	others.Sync()
	testenv.Must(t, os.Mkdir(backup, 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "fstab"), fmt.Appendf(nil, "%s /home ufs rw 1 2\n%s /var ufs rw 1 2\n", home.Path, others.Path), 0o600))
	run := func(now time.Time, script string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf("date() { command date -d @%d \"$@\"; }\n%s", now.Unix(), script))
		cmd.Dir, cmd.Env = backup, slices.Concat(warmdump(t, dir).Env, []string{"BACKUP=" + backup, "HOME=" + dir})
		return cmd.CombinedOutput()
	}
	restores := func(script, to string, want ufstest.Manifest) {
		t.Helper()
		output, err := run(first, script)
		got := ufstest.ReadTree(t, filepath.Join(dir, to))
		if to == "stock" { // Debian's restore sets few of the times.
			for _, tree := range []ufstest.Manifest{want, got} {
				for i := range tree {
					tree[i].Mtime = ""
				}
			}
		}
		if diff := dumptest.Differences(want, got, "./restoresymtable"); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s%s", to, err, output, diff)
		}
		testenv.Must(t, os.RemoveAll(filepath.Join(dir, to)))
	}

	const idle, missedSunday, damagedSunday, damaged, repeated, nights = 7, 14, 21, 23, 25, 38
	var trees []ufstest.Manifest
	for night := range nights {
		now := first.AddDate(0, 0, night)
		if home.Now = now.Add(-time.Hour); night != idle {
			home.WriteFile("diary", fmt.Append(nil, night))
			home.WriteFile(fmt.Sprint("night", night), noise(1))
		}
		home.Sync()
		trees = append(trees, ufstest.ReadImage(t, home.Path))
		switch night {
		case missedSunday:
		case damagedSunday, damaged:
			at := home.At("diary").InodeOffset()
			home.Patch(at, []byte{0xff, 0xff})
			if output, err := run(now, nightly); err == nil || !strings.Contains(string(output), "./diary") {
				t.Fatalf("night %d: %v\n%s", night, err, output)
			}
			home.Patch(at, []byte{0xa4, 0x81})
			restores(newest, "newest", trees[night-1])
		case repeated:
			_, err := run(now, nightly)
			testenv.Must(t, err)
			fallthrough
		default:
			if output, err := run(now, nightly); err != nil || len(output) > 0 {
				t.Fatalf("night %d: %v\n%s", night, err, output)
			}
		}
		if night == idle+1 || night == missedSunday+1 || night == nights-1 {
			restores(newest, "newest", trees[night])
			restores(thursday, "thursday", trees[4])
			restores(stock, "stock", ufstest.ReadImage(t, home.Path))
		}
	}
	count := func(pattern string) int {
		names, err := filepath.Glob(filepath.Join(backup, pattern))
		testenv.Must(t, err)
		return len(names)
	}
	if got := count("home.*.zst"); got != nights-3+1 {
		t.Errorf("%d archives are left", got)
	}

	// A fifth full dump makes the first week too old.
	_, err := run(first.AddDate(0, 0, 42), nightly)
	testenv.Must(t, err)
	_, err = run(first, prune)
	testenv.Must(t, err)
	if count("home.*.0.zst") != 4 || count("home.2026-06-06*") != 0 || count("home.2026-06-07*") != 3 {
		t.Errorf("%d full dumps and %d files are left", count("home.*.0.zst"), count("home.*"))
	}
	restores(newest, "newest", trees[nights-1])
}
