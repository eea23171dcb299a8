//go:build !linux

package main

import (
	"context"
	"errors"
)

func matrix(context.Context, []string) error {
	return errors.New(`the modelled disks and the peers need Linux; "benchmark demo" and "warmdump bench" work here`)
}
