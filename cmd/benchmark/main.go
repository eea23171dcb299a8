// Command benchmark measures warmdump beside its peers, and writes
// docs/performance.md. With the argument "demo" it dumps the sample volume cold
// and warm instead, which needs only Go.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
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
