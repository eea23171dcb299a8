// Command release builds the archives and Debian packages of a release. Run it
// from the root of the checkout:
//
//	go run ./cmd/release [-targets linux/amd64,freebsd/arm64] [-version v1.2.3] [-out dist]
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	mainPackage = "./cmd/warmdump"
	allTargets  = "linux/amd64,linux/arm64,freebsd/amd64,freebsd/arm64,netbsd/amd64,netbsd/arm64,openbsd/amd64,openbsd/arm64"
)

var validVersion = regexp.MustCompile(`^v?[0-9][0-9A-Za-z.+-]*$`)

// A release holds what all targets have in common.
type release struct {
	version string
	out     string
	scratch string
	shared  []file // These files are packed with the program for every target.
}

func main() {
	targets := flag.String("targets", allTargets, "the systems to build for")
	version := flag.String("version", "", "the version (default: what Go derives from git)")
	out := flag.String("out", "dist", "the directory to write to")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(strings.Split(*targets, ","), *version, *out); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(targets []string, version, out string) error {
	for _, target := range targets {
		if !slices.Contains(strings.Split(allTargets, ","), target) {
			return fmt.Errorf("unknown target %q: choose from %s", target, allTargets)
		}
	}
	scratch, err := os.MkdirTemp("", "warmdump-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	r := &release{version: version, out: out, scratch: scratch}
	if err := errors.Join(os.MkdirAll(out, 0o755), r.generate()); err != nil {
		return err
	}

	var sums strings.Builder
	for _, target := range targets {
		paths, err := r.ship(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
			fmt.Println(path)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

// ship builds and packs one target, and returns the paths that it wrote.
func (r *release) ship(target string) ([]string, error) {
	system, arch, _ := strings.Cut(target, "/")
	env := []string{"GOOS=" + system, "GOARCH=" + arch}
	path, err := r.build(env)
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	notices, err := licenceNotices(env)
	if err != nil {
		return nil, err
	}
	files := append([]file{{"bin/warmdump", program}, {docDir + "copyright", notices}}, r.shared...)

	name := strings.Join([]string{"warmdump", strings.TrimPrefix(r.version, "v"), system, arch}, "_")
	archive := filepath.Join(r.out, name+".tar.gz")
	if err := writeArchive(archive, name, files); err != nil || system != "linux" {
		return []string{archive}, err
	}
	deb := filepath.Join(r.out, name+".deb")
	return []string{archive, deb}, writeDeb(deb, filepath.Join(r.scratch, name), r.version, arch, files)
}

func (r *release) build(env []string) (string, error) {
	path := filepath.Join(r.scratch, "warmdump")
	_, err := output(env, "go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w -X main.version="+r.version, "-o", path, mainPackage)
	return path, err
}

// output runs a program, with cgo off, and returns what it printed.
func output(env []string, program string, args ...string) ([]byte, error) {
	command := exec.Command(program, args...)
	command.Env = slices.Concat(os.Environ(), env, []string{"CGO_ENABLED=0"})
	command.Stderr = os.Stderr
	printed, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return printed, nil
}
