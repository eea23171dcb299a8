package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const clientProgram = `package main

import "github.com/warmdump/warmdump/tier"

func main() { tier.Open(tier.Options{RAM: 8 << 20}).Close() }
`

// A shell runs programs in one directory and environment. A program that fails ends the test.
type shell struct {
	t          *testing.T
	dir, stdin string
	env        []string
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.Stdin, command.Stderr = s.dir, s.env, strings.NewReader(s.stdin), &stderr
	printed, err := command.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSuffix(string(printed), "\n")
}

// TestInstallFromMirror follows "From a git mirror" in docs/install.md, with a mirror of the checkout's tracked files.
func TestInstallFromMirror(t *testing.T) {
	const module, version = "github.com/warmdump/warmdump", "v0.0.1"
	git, scratch := testenv.Tool(t, "git"), t.TempDir()
	if _, err := os.Stat(filepath.Join(testenv.Checkout(), ".git")); err != nil {
		testenv.Missing(t, "a git checkout")
	}
	needDependencies(t)
	host := shell{t: t, dir: testenv.Checkout()}
	user := shell{t: t, dir: t.TempDir(), env: []string{
		"PATH=" + os.Getenv("PATH"), "TMPDIR=" + scratch, "GOPRIVATE=github.com/warmdump",
		// Nothing can use the network: git opens only local URLs, and dependencies come from the host's module cache.
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + scratch + "/gitconfig",
		"GOPROXY=file://" + host.run("go", "env", "GOMODCACHE") + "/cache/download", "GOSUMDB=off", "GOTOOLCHAIN=local",
		// The made-up version goes into a temporary module cache. With -trimpath, that cache's path is not part of
		// the build cache's keys, so a later run compiles only what has changed.
		"GOPATH=" + scratch, "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", "GOCACHE=" + host.run("go", "env", "GOCACHE"),
	}}

	mirror := filepath.Join(scratch, "warmdump.git")
	user.run(git, "init", "--bare", mirror)
	author := shell{t: t, dir: host.dir, stdin: host.run(git, "ls-files", "-z"),
		env: append([]string{"GIT_DIR=" + mirror, "GIT_WORK_TREE=."}, user.env...)}
	author.run(git, "update-index", "--add", "--remove", "-z", "--stdin")
	author.run(git, "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Mirror")
	author.run(git, "tag", version)

	user.run(git, "config", "--global", "url.file://"+mirror+".insteadOf", "https://"+module)
	user.run("go", "install", module+"/cmd/warmdump@"+version)
	if got := user.run(scratch+"/bin/warmdump", "--version"); got != "warmdump version "+version {
		t.Errorf("--version printed %q", got)
	}

	testenv.Must(t, os.WriteFile(filepath.Join(user.dir, "main.go"), []byte(clientProgram), 0o600))
	user.run("go", "mod", "init", "client")
	user.run("go", "get", module+"/tier@"+version)
	user.run("go", "run", ".")
}
