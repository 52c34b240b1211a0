package minime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"example.com/minime/internal/jsonrpc"
)

// Version is this client's version.
const Version = "0.1.0"

const protocolVersion = 1

// An object is a JSON object on its way to the agent.
type object = map[string]any

// A connection is what all sessions of an agent share. It knows whose each message is.
type connection struct {
	peer  *jsonrpc.Peer
	flow  *flow
	offer offer

	mu       sync.Mutex
	sessions map[string]*Session // Nil for one that is being resumed.
	early    map[string][]update // For sessions that are being opened, whose ids may not be known yet.
	opening  int
	closing  bool
}

func newConnection(transport Transport) *connection {
	c := &connection{flow: newFlow(transport), sessions: map[string]*Session{}, early: map[string][]update{}}
	c.peer = jsonrpc.NewPeer(c.flow, c)
	return c
}

func (c *connection) initialize(ctx context.Context, definition json.RawMessage) error {
	params := object{
		"protocolVersion":    protocolVersion,
		"clientCapabilities": object{},
		"clientInfo":         object{"name": "mini-me-go", "version": Version},
	}
	if definition != nil {
		params["_meta"] = object{"mm": object{"agent": definition}}
	}
	var g greeting
	if err := c.call(ctx, "initialize", params, &g); err != nil {
		return err
	}
	if g.ProtocolVersion != protocolVersion {
		return ErrProtocol.errorf("the agent speaks version %d of ACP, and this client %d",
			g.ProtocolVersion, protocolVersion)
	}
	c.offer = g.offer()
	if definition != nil {
		return c.offer.require(definitions)
	}
	return nil
}

// request sends a request and keeps the reader going until answer has been called, exactly once.
func (c *connection) request(method string, params object, answer jsonrpc.Answer) {
	c.flow.shift(idle, awaited)
	settle := func(result json.RawMessage, err error) {
		c.flow.shift(awaited, idle)
		answer(result, classify(err))
	}
	if err := c.peer.Request(method, params, settle); err != nil {
		settle(nil, err)
	}
}

// call sends a request and waits for its result.
func (c *connection) call(ctx context.Context, method string, params object, result any) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var raw json.RawMessage
	answered := make(chan error, 1)
	c.request(method, params, func(result json.RawMessage, err error) {
		raw = result
		answered <- err
	})
	select {
	case err := <-answered:
		jsonrpc.Decode(raw, result)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// open asks the agent for a session, routes its messages to s, and then calls done.
func (c *connection) open(s *Session, how opening, params object, done func(error)) {
	if err := c.reserve(how.id); err != nil {
		done(err)
		return
	}
	c.request(how.method, params, func(raw json.RawMessage, err error) {
		var result struct{ SessionID string }
		jsonrpc.Decode(raw, &result)
		id := cmp.Or(how.id, result.SessionID)
		if err == nil && id == "" {
			err = ErrProtocol.errorf("the agent answered %s with no sessionId", how.method)
		}

		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil && c.closing {
			err = errAgentClosed
		}
		if err == nil {
			s.opened(id, c.early[id], how.method == "session/load")
			c.sessions[id] = s
		} else {
			delete(c.sessions, how.id)
		}
		delete(c.early, id)
		if c.opening--; c.opening == 0 {
			clear(c.early)
		}
		done(err)
	})
}

func (c *connection) reserve(id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return errAgentClosed
	}
	if _, taken := c.sessions[id]; taken {
		return ErrBusy.errorf("session %s is already open", id)
	}
	if id != "" {
		c.sessions[id] = nil
	}
	c.opening++
	return nil
}

// session returns nil unless the session is open.
func (c *connection) session(id string) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sessions[id]
}

func (c *connection) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, id)
}

// stopOpening refuses further sessions, and returns those that are open.
func (c *connection) stopOpening() (open []*Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closing = true
	for _, s := range c.sessions {
		if s != nil {
			open = append(open, s)
		}
	}
	return open
}

func (c *connection) close() error { return c.peer.Close(errAgentClosed) }

// Notify implements [jsonrpc.Handler].
func (c *connection) Notify(method string, params json.RawMessage) {
	var note struct {
		SessionID string
		Update    update
	}
	if method != "session/update" || !jsonrpc.Decode(params, &note) || note.Update.SessionUpdate == "" {
		return
	}
	note.Update.params = params

	c.mu.Lock()
	s := c.sessions[note.SessionID]
	if s == nil && c.opening > 0 {
		c.early[note.SessionID] = append(c.early[note.SessionID], note.Update)
	}
	c.mu.Unlock()
	if s != nil {
		s.receive(note.Update)
	}
}

// Accept implements [jsonrpc.Handler].
func (c *connection) Accept(method string, params json.RawMessage) jsonrpc.Task {
	var serve func(*Session, context.Context, *Turn, agentRequest) (any, error)
	switch method {
	case "session/request_permission":
		serve = (*Session).askPermission
	case "_mm/function", "_mm/hook":
		serve = (*Session).callBack
	default:
		return jsonrpc.Fail(jsonrpc.ErrNoMethod)
	}
	var request agentRequest
	jsonrpc.Decode(params, &request)
	s := c.session(request.SessionID)
	if s == nil {
		return jsonrpc.Fail(fmt.Errorf("no session %q is open", request.SessionID))
	}
	t := s.running() // By the time that the task runs, it could be the next, with another's context.
	return func(wanted context.Context) (any, error) { return serve(s, wanted, t, request) }
}
