//go:build !linux && !freebsd

package main

import (
	"context"
	"errors"
)

func (*mountCommand) run(context.Context) error {
	return errors.New("mount is not available on this system: it needs the FUSE of Linux or FreeBSD")
}
