package media

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// fakeSSH replaces ssh with a local script, and has each call append its host to the file "hosts".
func fakeSSH(t *testing.T, script string) {
	enter(t)
	must(t, os.WriteFile("rsh", []byte(`echo "$1" >>hosts; shift; `+script), 0o600))
	t.Setenv("RSH", "/bin/sh rsh")
}

// withRmt replaces ssh with a script that runs a real rmt through a shell, as ssh would.
func withRmt(t *testing.T, program string) {
	fakeSSH(t, `exec /bin/sh -c "$*"`)
	must(t, os.Symlink(testenv.Tool(t, program), "it's rmt"))
	t.Setenv("RMT", "./it's rmt")
}

func TestRemoteFile(t *testing.T) {
	for _, program := range []string{"rmt-dump", "rmt-tar"} {
		t.Run(program, func(t *testing.T) {
			withRmt(t, program)
			const name = "a b;$(touch x)"
			must(t, os.WriteFile(name, bytes.Repeat([]byte("old"), 1<<20), 0o600))
			must(t, dump(t, Options{Names: []string{"me@vault:" + name}, BlockKiB: 1}))
			checkContents(t, name, sampleBytes(t, 1))
			checkContents(t, "hosts", []byte("me@vault\n"))
			checkNames(t, name, "hosts", "it's rmt", "rsh")
			checkError(t, dump(t, Options{Names: []string{"vault:no/a"}}), "vault:no/a: ")
		})
	}
}

func TestRemoteVolumes(t *testing.T) {
	withRmt(t, "rmt-dump")
	must(t, dump(t, Options{Names: []string{"vault:v001", "v002", "other:v003"}, VolumeKiB: 300}))
	checkContents(t, "hosts", []byte("vault\nvault\nother\n"))
	dir, _ := os.Getwd()
	checkRestore(t, dir+"/v", 10)
}

func TestRemoteFailures(t *testing.T) {
	const drain = "; exec cat 3>&1 >/dev/null"
	for script, want := range map[string]string{
		"exit 255":                              "ended: exit status 255",
		"echo A0":                               "ended",
		"echo Welcome" + drain:                  `not an answer from rmt: "Welcome\n"`,
		"echo" + drain:                          "not an answer",
		`printf 'E13\nNo \033way\n'` + drain:    "vault:/dev/sa0: No ",
		`printf 'A0\nA99999\n'` + drain:         "in order",
		`printf 'A0\nA10240\nE28\nx\n'` + drain: "no space left",
		`printf 'A0\nA10240\nA0\n'` + drain:     "end of medium",
	} {
		fakeSSH(t, script)
		err := dump(t, Options{Names: []string{"vault:/dev/sa0"}})
		if checkError(t, err, want); err != nil && strings.Contains(err.Error(), "\033") {
			t.Errorf("%q is not escaped", err)
		}
	}
}

func TestRemoteEndOfTape(t *testing.T) {
	fakeSSH(t, `printf 'A0\nA10240\nA4096\nA0\n'; exec cat 3>&1 >sent`)
	out := mustOpen(t.Context(), t, Options{Names: []string{"vault:/dev/sa0"}, BlockKiB: 10, Ask: func(string) bool { return true }})
	if n, err := out.Write(make([]byte, 50<<10)); n != 14<<10 || !errors.Is(err, tape.ErrVolumeFull) {
		t.Errorf("took %d bytes: %v", n, err)
	}
	must(t, commit(out))
	block := "W10240\n" + strings.Repeat("\x00", 10240)
	checkContents(t, "sent", []byte("O/dev/sa0\n1 O_WRONLY\n"+block+block+"C\n"))
}
