package minime

import (
	"errors"
	"sync"
)

// A demand is what a request or a turn wants of the reader.
type demand int

const (
	idle    demand = iota // Nothing: it has ended, or not begun.
	awaited               // The program waits for its next message.
	stalled               // Its consumer has fallen behind.
	demands
)

// A flow is a transport whose reading pauses for a slow consumer, which slows the agent. All
// sessions share it, so it pauses only while nothing else is awaited.
type flow struct {
	Transport

	mu      sync.Mutex
	changed sync.Cond
	count   [demands]int
}

func newFlow(transport Transport) *flow {
	f := &flow{Transport: transport}
	f.changed.L = &f.mu
	return f
}

func (f *flow) shift(from, to demand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count[from]--
	f.count[to]++
	f.changed.Signal()
}

func (f *flow) Receive() ([]byte, error) {
	f.mu.Lock()
	for f.count[stalled] > 0 && f.count[awaited] == 0 {
		f.changed.Wait()
	}
	f.mu.Unlock()

	message, err := f.Transport.Receive()
	if err == nil {
		return message, nil
	}
	if _, hasKind := errors.AsType[Kind](err); !hasKind {
		err = &ExitError{Status: -1, Err: err}
	}
	return nil, err
}

func (f *flow) Close() error {
	f.shift(idle, awaited) // An agent that is blocked on a write can't end.
	return f.Transport.Close()
}
