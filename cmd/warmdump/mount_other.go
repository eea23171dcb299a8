//go:build !linux && !freebsd

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func (*mountCommand) run(*cobra.Command) error {
	return errors.New("mount is not available on this system: it needs the FUSE of Linux or FreeBSD")
}
