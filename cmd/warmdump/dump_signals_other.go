//go:build !linux

package main

import (
	"os"
	"syscall"
)

var progressSignals = []os.Signal{syscall.SIGINFO, syscall.SIGUSR1}
