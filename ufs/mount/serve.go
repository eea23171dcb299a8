//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// Options configures a mount.
type Options struct {
	Dir        string // Dir is the mount point.
	Cache      *tier.Cache
	Refresh    bool // Refresh ignores what the disk tier holds.
	AllowOther bool // AllowOther admits other users, as far as the files' modes permit.
	Log        func(string)
}

// checkDir makes Dir absolute. It refuses an unusable mount point before any time is spent on reading the source.
func (o *Options) checkDir() error {
	switch info, err := os.Stat(o.Dir); {
	case errors.Is(err, syscall.ENOTCONN):
		return fmt.Errorf("%s: a dead mount is still there; unmount it first", o.Dir)
	case err != nil:
		return fmt.Errorf("%s: %w", o.Dir, errors.Unwrap(err)) // os.Stat wraps every error with the path.
	case !info.IsDir():
		return fmt.Errorf("%s: %w", o.Dir, syscall.ENOTDIR)
	}
	dir := resolved(o.Dir)
	if cache := o.Cache.Dir(); cache != "" && strings.HasPrefix(resolved(cache)+"/", strings.TrimSuffix(dir, "/")+"/") {
		return fmt.Errorf("%s: the mount would hide the cache directory %s", o.Dir, cache)
	}
	o.Dir = dir
	return nil
}

// resolved makes path absolute, and resolves the symbolic links in the part of it that exists.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}

// serve mounts v, and returns once it is unmounted or ctx has ended. Nothing uses v after that. A mount that was
// busy answers with errors until its last user, or this process, has gone.
func serve(ctx context.Context, v view, name string, o Options) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := &bridge{RawFileSystem: fuse.NewDefaultRawFileSystem(), ctx: ctx, view: v, log: o.Log, logged: map[string]bool{}}
	if b.root, err = v.inode(ctx, ufs.RootIno); err == nil {
		b.rootEntries, err = v.directory(ctx, ufs.RootIno)
	}
	if err != nil {
		return fmt.Errorf("%s: the root directory: %w", name, err)
	}
	options := &fuse.MountOptions{
		Name:                     "warmdump",
		FsName:                   strings.ReplaceAll(name, ",", "_"),
		AllowOther:               o.AllowOther,
		MaxWrite:                 1 << 20, // This limits reads too.
		MaxBackground:            64,
		DisableSplice:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		IgnoreSecurityLabels:     true,
		Logger:                   log.New(io.Discard, "", 0),
		PanicHandler:             func(cause any) fuse.Status { return b.status(0, fmt.Errorf("internal error: %v", cause)) },
	}
	setRestrictions(options)
	if o.AllowOther {
		options.Options = append(options.Options, "default_permissions")
	}
	server, err := fuse.NewServer(b, o.Dir, options)
	if err != nil {
		return fmt.Errorf("cannot mount on %s with FUSE: %s", o.Dir, strings.TrimSpace(err.Error()))
	}
	unmounted := make(chan struct{})
	go func() {
		server.Serve()
		close(unmounted)
	}()
	var watcher sync.WaitGroup
	watcher.Go(b.watch)
	ours := deviceOf(o.Dir)
	o.Log(fmt.Sprintf("serving %s on %s", name, o.Dir))

	select {
	case <-unmounted:
	case <-ctx.Done():
		// After a lazy unmount by someone else, another mount may be there by now.
		if deviceOf(o.Dir) == ours {
			if err = detach(o.Dir); err != nil {
				err = fmt.Errorf("cannot unmount %s: %w", o.Dir, err)
			}
		}
	}
	stop()
	watcher.Wait()
	b.inUse.Lock() // This waits for the requests that began before ctx ended.
	defer b.inUse.Unlock()
	return err
}
