package media

import (
	"errors"
	"syscall"
)

// withholdingPipe is a sink for a pipe or socket whose kernel discards unread data when the reader closes it. A reader
// that has finished then looks like one that has failed, so the last bytes are withheld until all the others are read.
type withholdingPipe struct {
	*file
	measure gauge
	block   int
	held    []byte // A whole block is withheld, so that the earlier blocks are not split between writes.
}

// minWithheld allows for one byte that resolves backlogMaybeRead, and one that keeps the reader waiting.
const minWithheld = 2

func (p *withholdingPipe) Write(data []byte) (int, error) {
	if len(data) < p.block {
		p.held = append(p.held, data...)
		surplus := max(0, len(p.held)-p.block)
		if err := p.send(p.held[:surplus]); err != nil {
			return 0, err
		}
		p.held = p.held[surplus:]
		return len(data), nil
	}
	body := len(data) - p.block
	if err := p.send(p.held); err != nil {
		return 0, err
	}
	if err := p.send(data[:body]); err != nil {
		return 0, err
	}
	p.held = append(p.held[:0], data[body:]...)
	return len(data), nil
}

func (p *withholdingPipe) send(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := p.file.Write(data)
	return err
}

func (p *withholdingPipe) finish() error {
	if err := p.deliverHeld(); readerIsGone(err) {
		return errNotDrained
	} else if err != nil {
		return err
	}
	return p.Close()
}

// deliverHeld writes the withheld block. It sends the end records once the reader has read all that precedes them.
func (p *withholdingPipe) deliverHeld() error {
	if len(p.held) < minWithheld {
		return p.send(p.held)
	}
	cut := len(p.held) - max(endRecordBytes(p.held), minWithheld)
	state, err := p.deliver(p.held[:cut])
	if err == nil && state == backlogMaybeRead {
		// After one more byte, the free room can be a power of two again only if the reader is reading.
		_, err = p.deliver(p.held[cut : cut+1])
		cut++
	}
	if err != nil {
		return err
	}
	needed := len(p.held) - optionalBytes(p.held)
	if err := p.send(p.held[cut:needed]); err != nil {
		return err
	}
	if err := p.send(p.held[needed:]); !readerIsGone(err) {
		return err
	}
	return nil
}

func readerIsGone(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// deliver writes data, and waits until it has been read.
func (p *withholdingPipe) deliver(data []byte) (backlog, error) {
	if err := p.send(data); err != nil {
		return backlogAbandoned, err
	}
	return awaitReader(p.File, p.measure)
}
