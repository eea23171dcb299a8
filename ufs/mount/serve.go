//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/warmdump/warmdump/tier"
)

// Options configures a mount.
type Options struct {
	Dir        string // the mount point
	Cache      *tier.Cache
	Refresh    bool // take nothing from the disk tier
	AllowOther bool // admit other users, as far as the files' modes do
	Log        func(string)
}

// checkDir makes Dir absolute, and refuses what could not work before the
// source is read.
func (o *Options) checkDir() error {
	info, err := os.Stat(o.Dir)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		if errors.Is(err, syscall.ENOTCONN) {
			return fmt.Errorf("%s: a dead mount is still there; unmount it first", o.Dir)
		}
		return fmt.Errorf("%s: %w", o.Dir, pathErr.Err)
	}
	if !info.IsDir() {
		return fmt.Errorf("%s: %w", o.Dir, syscall.ENOTDIR)
	}
	dir := resolved(o.Dir)
	if cache := o.Cache.Dir(); cache != "" && strings.HasPrefix(resolved(cache)+"/", strings.TrimSuffix(dir, "/")+"/") {
		return fmt.Errorf("%s: the mount would hide the cache directory %s", o.Dir, cache)
	}
	o.Dir = dir
	return nil
}

// resolved is absolute, and free of symbolic links as far as it exists.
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

// serve mounts v, and returns once it is unmounted or ctx has ended. Nothing
// uses v after that. A mount that was busy answers with errors until its last
// user, or this process, has gone.
func serve(ctx context.Context, v view, name string, o Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b, err := newBridge(ctx, v, o.Log)
	if err != nil {
		return fmt.Errorf("%s: the root directory: %w", name, err)
	}
	options := &fuse.MountOptions{
		Name:                     "warmdump",
		FsName:                   strings.ReplaceAll(name, ",", "_"),
		AllowOther:               o.AllowOther,
		MaxWrite:                 1 << 20, // the limit on reads too
		MaxBackground:            64,
		DisableSplice:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		IgnoreSecurityLabels:     true,
		Logger:                   log.New(io.Discard, "", 0),
		PanicHandler:             func(cause any) fuse.Status { return b.status(0, fmt.Errorf("internal error: %v", cause)) },
	}
	restrict(options)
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
	var helpers sync.WaitGroup
	helpers.Go(b.watch)
	helpers.Go(func() { v.readAhead(ctx) })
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
	helpers.Wait()
	b.drain()
	return err
}
