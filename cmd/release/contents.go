package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	docDir = "share/doc/warmdump/"
	manDir = "share/man/man8/"
)

// A file is one file of a release. Its path is relative to a prefix such as /usr/local.
type file struct {
	path    string
	content []byte
}

func (f file) mode() fs.FileMode {
	if strings.HasPrefix(f.path, "bin/") {
		return 0o755
	}
	return 0o644
}

// generate collects what all targets share. It builds the program for this host, runs it to get the version,
// the completions and the man pages, and adds the documents.
func (r *release) generate() error {
	program, err := r.build([]string{"GOOS=", "GOARCH="})
	if err != nil {
		return err
	}
	printed, err := output(nil, program, "--version")
	if err != nil {
		return err
	}
	r.version = strings.TrimSpace(strings.TrimPrefix(string(printed), "warmdump version "))
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("%q is no version: give one like -version v1.2.3", r.version)
	}

	for _, completion := range [][2]string{
		{"bash", "share/bash-completion/completions/warmdump"},
		{"fish", "share/fish/vendor_completions.d/warmdump.fish"},
		{"zsh", "share/zsh/site-functions/_warmdump"},
	} {
		script, err := output(nil, program, "completion", completion[0])
		if err != nil {
			return err
		}
		r.shared = append(r.shared, file{completion[1], script})
	}
	pages := filepath.Join(r.scratch, "man")
	if _, err := output(nil, program, "manual", pages); err != nil {
		return err
	}
	checkout := os.DirFS(".")
	return cmp.Or(r.add(manDir, os.DirFS(pages), "*.8"), r.add(docDir, checkout, "*.md"), r.add(docDir, checkout, "docs/*.md"))
}

// add appends the files that match a pattern to r.shared, with a prefix before their names.
func (r *release) add(prefix string, from fs.FS, pattern string) error {
	names, err := fs.Glob(from, pattern)
	for _, name := range names {
		content, err := fs.ReadFile(from, name)
		if err != nil {
			return err
		}
		r.shared = append(r.shared, file{prefix + name, content})
	}
	return err
}

// licenceNotices returns the licences of all the modules that are linked into the program, warmdump's own first.
func licenceNotices(env []string) ([]byte, error) {
	listed, err := output(env, "go", "list", "-deps", "-f",
		`{{if not .Module}}Go={{.Root}}{{else if not .Module.Main}}{{.Module.Path}}={{.Module.Dir}}{{end}}`, mainPackage)
	if err != nil {
		return nil, err
	}
	modules := append(slices.Compact(slices.Sorted(strings.Lines(string(listed)))), "warmdump=.")
	var notices bytes.Buffer
	for _, module := range slices.Backward(modules) {
		name, dir, _ := strings.Cut(strings.TrimSpace(module), "=")
		licences, _ := fs.Glob(os.DirFS(dir), "LICEN[CS]E*")
		for _, licence := range licences {
			text, err := os.ReadFile(filepath.Join(dir, licence))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&notices, "== %s ==\n\n%s\n\n", name, bytes.TrimSpace(text))
		}
	}
	return notices.Bytes(), nil
}
