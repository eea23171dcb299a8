//go:build !linux

package media

import (
	"io/fs"
	"math/bits"
	"runtime"
	"syscall"
)

// The BSDs tell a writer the free room in a pipe, but not the pipe's size. The size changes with use, and is a power
// of two in this range.
const (
	smallestPipe = 4 << 10
	largestPipe  = 64 << 10
)

// newPipeSink returns a sink for a pipe or stream socket. It finishes only once the reader has read the volume.
func newPipeSink(f *file, info fs.FileInfo, block int) sink {
	backlogFor := pipeBacklog
	// Except on FreeBSD, a named pipe is made of sockets, whose buffers keep their size.
	named := info.Sys().(*syscall.Stat_t).Ino != 0
	if info.Mode().Type() == fs.ModeSocket || named && runtime.GOOS != "freebsd" {
		var roomAtFirst int
		_ = control(f.File, func(fd int) (err error) {
			roomAtFirst, _, err = roomIn(fd)
			return err
		})
		backlogFor = func(room int) backlog {
			if room < roomAtFirst {
				return backlogWaiting
			}
			return backlogRead
		}
	}
	return &withholdingPipe{file: f, block: block, measure: func(fd int) (backlog, error) {
		room, abandoned, err := roomIn(fd)
		if abandoned {
			return backlogAbandoned, nil
		}
		return backlogFor(room), err
	}}
}

func pipeBacklog(room int) backlog {
	switch {
	case room < smallestPipe || bits.OnesCount(uint(room)) != 1:
		return backlogWaiting
	case room < largestPipe:
		return backlogMaybeRead
	}
	return backlogRead
}
