package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/pbnjay/memory"
	"golang.org/x/sys/unix"
)

// lacking names the first of a case's needs that this host does not meet.
func lacking(needs []string) string {
	for _, need := range needs {
		var missing string
		switch need {
		case "root":
			if os.Geteuid() != 0 || unix.Access("/dev/loop-control", unix.W_OK) != nil {
				missing = "root and loop devices"
			}
		case "fuse":
			if missing = lacking([]string{"fusermount3"}); unix.Access("/dev/fuse", unix.W_OK) != nil {
				missing = "/dev/fuse"
			}
		case "ext4":
			missing = lacking([]string{"root", "mke2fs", "e2image", "dump"})
		default:
			if _, err := exec.LookPath(need); err != nil {
				missing = need
			}
		}
		if missing != "" {
			return missing
		}
	}
	return ""
}

// checkSpace fails if the caches would have no room to fill. A cache never uses the last tenth of its file system.
func (l *lab) checkSpace() error {
	var st unix.Statfs_t
	if err := unix.Statfs(l.dir, &st); err != nil {
		return err
	}
	free := st.Bavail * uint64(st.Frsize)
	want := st.Blocks*uint64(st.Frsize)/10 + uint64(maxParallel*largeCacheMiB*l.results.Scale)<<20
	if free < want {
		return fmt.Errorf("%s has %s free, and the caches need it to have %s", l.dir, humanize.IBytes(free), humanize.IBytes(want))
	}
	return nil
}

func firstMatch(pattern string, text []byte) string {
	if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return "unknown"
}

func describeMachine(dir string) string {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	fileSystem, _ := exec.Command("df", "--output=fstype", dir).Output()
	kind := "a machine"
	if strings.Contains(string(cpus), " hypervisor") {
		kind = "a virtual machine"
	}
	return fmt.Sprintf("%s with %d cores (%s), %s of RAM, Linux %s and a local disk with %s",
		kind, runtime.NumCPU(), firstMatch(`model name\s*: (.*)`, cpus), humanize.IBytes(memory.TotalMemory()),
		firstMatch(`^(\d+\.\d+)`, kernel), firstMatch(`\n(\S+)`, fileSystem))
}

func describeTools(ctx context.Context) string {
	tools := []string{"Go " + strings.TrimPrefix(runtime.Version(), "go")}
	for _, name := range []string{"dump", "tar", "rclone", "nbdkit"} {
		// dump has no such flag, but its usage message has the version.
		if text, _ := exec.CommandContext(ctx, name, "--version").CombinedOutput(); len(text) > 0 {
			tools = append(tools, name+" "+firstMatch(`(\d+\.\d+[.b\d]*)`, text))
		}
	}
	return strings.Join(tools, ", ")
}
