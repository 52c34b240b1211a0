// Package jsonrpc speaks JSON-RPC 2.0 over any transport. It knows nothing of agents.
package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
)

// A Transport carries whole messages.
type Transport interface {
	Send(message []byte) error
	Receive() ([]byte, error)
	Close() error
}

// A Handler takes what the other side sends unasked.
type Handler interface {
	// Notify runs on the reader, in the order of arrival, and must not block.
	Notify(method string, params json.RawMessage)
	// Accept does too, so that a request is judged by what came before it alone.
	Accept(method string, params json.RawMessage) Task
}

// A Task answers a request, in a goroutine of its own. ctx ends when the answer is no longer wanted.
type Task func(ctx context.Context) (any, error)

// Fail is the task that answers with err.
func Fail(err error) Task { return func(context.Context) (any, error) { return nil, err } }

// An Answer takes the outcome of a request. It runs on the reader, before any later message is
// handled, and must not block.
type Answer func(result json.RawMessage, err error)

// A Peer is one end of a connection. Sending never blocks, so that a cancel is never held up by
// a full pipe.
type Peer struct {
	transport Transport
	handler   Handler
	hangUp    func() error
	loops     sync.WaitGroup

	mu       sync.Mutex
	sendable sync.Cond
	outbox   [][]byte
	lastID   int
	outgoing map[string]Answer
	incoming map[string]context.CancelFunc
	ended    error
}

// NewPeer starts to read and write.
func NewPeer(transport Transport, handler Handler) *Peer {
	p := &Peer{
		transport: transport,
		handler:   handler,
		hangUp:    sync.OnceValue(transport.Close),
		outgoing:  map[string]Answer{},
		incoming:  map[string]context.CancelFunc{},
	}
	p.sendable.L = &p.mu
	p.loops.Go(p.read)
	p.loops.Go(p.write)
	return p
}

// Request sends a request. Unless it fails, answer is called later, exactly once.
func (p *Peer) Request(method string, params any, answer Answer) error {
	p.mu.Lock()
	p.lastID++
	id := strconv.Itoa(p.lastID)
	p.mu.Unlock()

	message, err := encode(outbound{ID: json.RawMessage(id), Method: method, Params: params})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended != nil {
		return p.ended
	}
	p.outgoing[id] = answer
	p.post(message)
	return nil
}

// Notify sends a notification.
func (p *Peer) Notify(method string, params any) error {
	return p.send(outbound{Method: method, Params: params})
}

// Close fails open and later requests with cause, and waits for the transport to end.
func (p *Peer) Close(cause error) error {
	p.end(cause)
	err := p.hangUp()
	p.loops.Wait()
	return err
}

func (p *Peer) send(frame outbound) error {
	message, err := encode(frame)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended == nil {
		p.post(message)
	}
	return nil
}

// post needs p.mu held.
func (p *Peer) post(message []byte) {
	p.outbox = append(p.outbox, message)
	p.sendable.Signal()
}

func (p *Peer) write() {
	for batch := p.nextBatch(); batch != nil; batch = p.nextBatch() {
		for _, message := range batch {
			if p.transport.Send(message) != nil {
				_ = p.hangUp() // The reader then learns the cause, which says more than EPIPE does.
				return
			}
		}
	}
}

// nextBatch waits for messages to send, and returns nil once the connection has ended.
func (p *Peer) nextBatch() (batch [][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.outbox == nil && p.ended == nil {
		p.sendable.Wait()
	}
	batch, p.outbox = p.outbox, nil
	return batch
}

func (p *Peer) read() {
	for {
		message, err := p.transport.Receive()
		if err != nil {
			p.end(err)
			_ = p.hangUp() // Close reports this.
			return
		}
		var frame inbound
		if Decode(message, &frame) { // Anything else, such as a banner, is skipped.
			p.dispatch(frame)
		}
	}
}

func (p *Peer) dispatch(frame inbound) {
	switch {
	case frame.Method == "":
		p.settle(frame)
	case frame.ID != nil:
		p.serve(frame)
	case frame.Method == "$/cancel_request":
		var params struct{ RequestID json.RawMessage }
		Decode(frame.Params, &params)
		p.stopServing(params.RequestID)
	default:
		p.handler.Notify(frame.Method, frame.Params)
	}
}

func (p *Peer) settle(response inbound) {
	p.mu.Lock()
	answer := p.outgoing[string(response.ID)]
	delete(p.outgoing, string(response.ID))
	p.mu.Unlock()

	switch {
	case answer == nil:
	case response.Error != nil:
		answer(nil, response.Error)
	default:
		answer(response.Result, nil)
	}
}

func (p *Peer) serve(request inbound) {
	task := p.handler.Accept(request.Method, request.Params)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.incoming[string(request.ID)] = cancel
	go func() {
		result, err := task(ctx)
		p.stopServing(request.ID)
		if err == nil {
			err = p.send(outbound{ID: request.ID, Result: result})
		}
		if err != nil {
			_ = p.send(outbound{ID: request.ID, Error: errorOf(err)}) // A short error always encodes.
		}
	}()
}

func (p *Peer) stopServing(id json.RawMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cancel, ok := p.incoming[string(id)]; ok {
		cancel()
		delete(p.incoming, string(id))
	}
}

// end keeps the first cause that it is given.
func (p *Peer) end(cause error) {
	p.mu.Lock()
	if p.ended == nil {
		p.ended = cause
	}
	unanswered := p.outgoing
	p.outgoing, p.outbox = nil, nil
	for _, cancel := range p.incoming {
		cancel()
	}
	p.sendable.Signal()
	p.mu.Unlock()

	for _, answer := range unanswered {
		answer(nil, cause)
	}
}

func errorOf(err error) *Error {
	if errors.Is(err, ErrNoMethod) {
		return &Error{Code: methodNotFound, Message: "Method not found"}
	}
	message := err.Error()
	return &Error{Code: internalError, Message: message[:min(len(message), maxErrorText)]}
}
