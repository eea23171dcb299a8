//go:build linux

// Slowdisk serves an image through FUSE at the speed of a hard disk or a cloud
// volume, and counts what is read. Like a BSD raw device, it has no page cache.
//
//	slowdisk [-profile hdd|cloud|none] [-bad OFFSET:LENGTH] IMAGE DIR
//
// DIR/disk is the image; its size and times follow IMAGE. DIR/stats holds the
// counters as JSON. Writing to DIR/stats zeroes them and empties the drive's
// own cache. SIGTERM, SIGINT or unmounting DIR ends the program.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

type disk struct {
	fs.Inode
	image          *os.File
	drive          drive
	badOff, badLen int64
	reads, bytes   atomic.Int64
}

var _ fs.NodeOpener = (*disk)(nil)

func (d *disk) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var st syscall.Stat_t
	if err := syscall.Fstat(int(d.image.Fd()), &st); err != nil {
		return fs.ToErrno(err)
	}
	out.FromStat(&st)
	return 0
}

func (d *disk) Open(_ context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if flags&syscall.O_ACCMODE != syscall.O_RDONLY {
		return nil, 0, syscall.EROFS
	}
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (d *disk) Read(_ context.Context, _ fs.FileHandle, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	wait := d.drive.submit(off, int64(len(dest)))
	n, err := d.image.ReadAt(dest, off)
	wait()
	d.reads.Add(1)
	if off < d.badOff+d.badLen && d.badOff < off+int64(n) {
		return nil, syscall.EIO
	}
	if err != nil && err != io.EOF {
		return nil, fs.ToErrno(err)
	}
	d.bytes.Add(int64(n))
	return fuse.ReadResultData(dest[:n]), 0
}

type stats struct {
	fs.Inode
	disk *disk
}

func (s *stats) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (s *stats) Setattr(context.Context, fs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return 0 // A shell truncates the file when it redirects output to it.
}

func (s *stats) Read(_ context.Context, _ fs.FileHandle, _ []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	text := fmt.Appendf(nil, `{"bytes":%d,"reads":%d,"seeks":%d}`+"\n", s.disk.bytes.Load(), s.disk.reads.Load(), s.disk.drive.seeks())
	return fuse.ReadResultData(text[min(off, int64(len(text))):]), 0
}

func (s *stats) Write(_ context.Context, _ fs.FileHandle, data []byte, _ int64) (uint32, syscall.Errno) {
	s.disk.reads.Store(0)
	s.disk.bytes.Store(0)
	s.disk.drive.reset()
	return uint32(len(data)), 0
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("slowdisk: ")
	profile := flag.String("profile", "hdd", "hdd, cloud or none")
	bad := flag.String("bad", "", "OFFSET:LENGTH in bytes; reads that touch it fail with EIO")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: slowdisk [-profile hdd|cloud|none] [-bad OFFSET:LENGTH] IMAGE DIR")
	}
	image, err := os.Open(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	size, err := image.Seek(0, io.SeekEnd)
	if err != nil {
		log.Fatal(err)
	}
	d := &disk{image: image}
	switch *profile {
	case "hdd":
		d.drive = newHDD(size)
	case "cloud":
		d.drive = &cloud{}
	case "none":
		d.drive = instant{}
	default:
		log.Fatalf("unknown profile %q", *profile)
	}
	if *bad != "" {
		if _, err := fmt.Sscanf(*bad, "%d:%d", &d.badOff, &d.badLen); err != nil {
			log.Fatalf("-bad %q: %v", *bad, err)
		}
	}

	root := &fs.Inode{}
	server, err := fs.Mount(flag.Arg(1), root, &fs.Options{
		MountOptions: fuse.MountOptions{Name: "slowdisk", MaxWrite: 1 << 20, MaxBackground: 64, DirectMount: true, DisableSplice: true},
		OnAdd: func(ctx context.Context) {
			root.AddChild("disk", root.NewPersistentInode(ctx, d, fs.StableAttr{Ino: 2}), false)
			root.AddChild("stats", root.NewPersistentInode(ctx, &stats{disk: d}, fs.StableAttr{Ino: 3}), false)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for range stop {
			if err := server.Unmount(); err != nil {
				log.Print(err)
			}
		}
	}()
	server.Wait()
}
