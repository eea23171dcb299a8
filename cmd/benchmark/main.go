// Command benchmark measures warmdump beside its peers, and writes
// docs/performance.md. With the argument "demo" it dumps the sample volume cold
// and warm instead, which needs only Go.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func main() {
	log.SetFlags(0)
	// Catching SIGPIPE lets the clean-up run when the output goes to head(1).
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var err error
	if args := os.Args[1:]; len(args) == 1 && args[0] == "demo" {
		err = demo(ctx, os.Stdout)
	} else {
		err = matrix(ctx, args)
	}
	stop()
	if err != nil {
		log.Fatal("benchmark: ", err)
	}
}

// build compiles commands of this checkout into dir.
func build(ctx context.Context, dir string, commands ...string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", dir+string(filepath.Separator))
	for _, name := range commands {
		cmd.Args = append(cmd.Args, "./cmd/"+name)
	}
	cmd.Dir, cmd.Env, cmd.Stderr = testenv.Checkout(), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go build: %w", err)
	}
	return nil
}
