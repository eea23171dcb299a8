package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// TestMain lets the test binary be run as warmdump, or through a link as dump.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "warmdump", "dump", "rdump":
		_, _ = syscall.Setsid() // This detaches from the terminal of whoever runs the tests.
		main()
		os.Exit(0)
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	testscript.Main(m, map[string]func(){"warmdump": main})
}

// isolated returns the environment that keeps warmdump inside dir.
func isolated(dir string) []string {
	return []string{
		"PATH=" + filepath.Join(dir, "bin") + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin",
		"WARMDUMP_CACHE_DIR=" + filepath.Join(dir, "cache"),
		"WARMDUMP_DUMPDATES=" + filepath.Join(dir, "dumpdates"),
		"PATH_FSTAB=" + filepath.Join(dir, "fstab"),
		"TAPE=", "RSH=false", "TZ=UTC", "LC_ALL=C",
	}
}

// warmdump returns the program as a child process that works in dir, where it
// also has its cache, dumpdates and fstab.
func warmdump(t testing.TB, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "warmdump", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), isolated(dir)...)
	// Debian's restore names its scratch files by the dump's date only, so parallel tests would collide.
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
	return cmd
}

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

type testKey struct{}

func scriptTest(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

// TestScript runs testdata/script/*.txtar. Programs that a script has in bin/
// come first in its PATH.
func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Vars = append(env.Vars, isolated(env.WorkDir)...)
			// A child that is just being forked may hold open a file that this process wrote, and running that file would
			// fail with ETXTBSY. A copy made by another process is safe to run.
			install := exec.Command("sh", "-c", "[ ! -d bin ] || { mv bin .bin && cp -R .bin bin && chmod -R 755 bin; }")
			install.Dir = env.WorkDir
			return install.Run()
		},
		Cmds: map[string]scriptCommand{
			"needs":   positive("needs PROGRAM...", 1, needs),
			"exits":   positive("exits STATUS PROGRAM ARG...", 2, exits),
			"field":   positive("field FILE|stdout KEY[.KEY]... ==|<|>|~ VALUE", 4, field),
			"mkvol":   positive("mkvol IMAGE [ufs1] [big-endian] [unclean]", 1, mkvol),
			"change":  positive("change IMAGE write|overwrite|fill|remove|nodump|damage|blank PATH [TEXT|KIB]", 3, change),
			"unpack":  positive("unpack NAME FILE", 2, unpack),
			"corpus":  positive("corpus NAME.img|NAME.dump FILE", 2, corpus),
			"night":   positive("night SERIES N IMAGE", 3, night),
			"matches": positive("matches IMAGE DIR", 2, matches),
		},
	})
}

// positive makes a script command that cannot be negated, and checks its number of arguments.
func positive(usage string, leastArgs int, run func(*testscript.TestScript, []string)) scriptCommand {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("usage: %s", usage)
		}
		run(ts, args)
	}
}

func needs(ts *testscript.TestScript, args []string) {
	for _, program := range args {
		testenv.Tool(scriptTest(ts), program)
	}
}

// exits runs a program that must fail with a certain status.
func exits(ts *testscript.TestScript, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// field checks a value in a JSON document. A key may be an array's index.
func field(ts *testscript.TestScript, args []string) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&value))
	for key := range strings.SplitSeq(args[1], ".") {
		found := false
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[key]
		case []any:
			if i, err := strconv.Atoi(key); err == nil && i < len(parent) {
				value, found = parent[i], true
			}
		}
		if !found {
			ts.Fatalf("no %s in %v", key, ts.ReadFile(args[0]))
		}
	}
	text, _ := json.Marshal(value)
	got, want := strings.Trim(string(text), `"`), args[3]
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		ts.Check(err)
		return n
	}
	var holds bool
	switch args[2] {
	case "==":
		holds = got == want
	case "<":
		holds = number(got) < number(want)
	case ">":
		holds = number(got) > number(want)
	case "~":
		holds = regexp.MustCompile(want).MatchString(got)
	}
	if !holds {
		ts.Fatalf("%s is %s", args[1], got)
	}
}
