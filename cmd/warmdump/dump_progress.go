package main

import (
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/dump"
)

const (
	barInterval    = 200 * time.Millisecond
	lineInterval   = 5 * time.Minute
	nearlyDoneLine = "99.99% done, finished soon"
)

// dumpProgress draws a bar if the log is a terminal, and otherwise prints a line at intervals. SIGINFO or SIGUSR1
// prints a line at once.
type dumpProgress struct {
	log      *dumpLog
	terminal bool
	plans    chan *dump.Plan
}

func startDumpProgress(log *dumpLog) *dumpProgress {
	p := &dumpProgress{log: log, terminal: isTerminal(os.Stderr), plans: make(chan *dump.Plan)}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, unix.SIGUSR1)
	if info := unix.SignalNum("SIGINFO"); info != 0 { // Linux has no SIGINFO.
		signal.Notify(asked, info)
	}
	go p.watch(asked)
	return p
}

// follow starts to show the progress of a plan, or stops if the plan is nil.
func (p *dumpProgress) follow(plan *dump.Plan) {
	var bar *progressbar.ProgressBar
	if plan != nil && p.terminal {
		bar = progressbar.NewOptions64(plan.Records<<10,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("  DUMP:"),
			progressbar.OptionShowCount(), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
			progressbar.OptionSetWidth(18), progressbar.OptionSetTheme(progressbar.ThemeASCII))
		bar.StartWithoutRender()
	}
	p.log.withoutBar(func() { p.log.bar = bar })
	p.plans <- plan
}

func (p *dumpProgress) stop() { close(p.plans) }

func (p *dumpProgress) watch(asked <-chan os.Signal) {
	var (
		plan  *dump.Plan
		began time.Time
		tick  <-chan time.Time
	)
	interval, state := lineInterval, "mapping the volume; nothing is written yet"
	if p.terminal {
		interval = barInterval
	}
	printLine := func() {
		if plan != nil {
			state = progressLine(plan.Written(), plan.Records, began, time.Now())
		}
		p.log.print(state)
	}
	for {
		select {
		case next, running := <-p.plans:
			if !running {
				return
			}
			plan, began, tick = next, time.Now(), time.Tick(interval)
			if plan == nil {
				tick, state = nil, nearlyDoneLine
			}
		case <-asked:
			printLine()
		case <-tick:
			if p.terminal {
				p.draw(min(plan.Written(), plan.Records-1)) // A bar that has been full is never drawn again.
			} else {
				printLine()
			}
		}
	}
}

func (p *dumpProgress) draw(records int64) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	if p.log.bar != nil {
		_ = p.log.bar.Set64(records << 10)
	}
}

func progressLine(written, estimate int64, began, now time.Time) string {
	if written >= estimate {
		return nearlyDoneLine
	}
	share := float64(max(written, 1)) / float64(estimate)
	left := int64(now.Sub(began).Seconds() * (1 - share) / share)
	return fmt.Sprintf("%.2f%% done, finished in %d:%02d at %s", 100*share, left/3600, left%3600/60, ctime(time.Unix(now.Unix()+left, 0)))
}
