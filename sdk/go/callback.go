package minime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
)

// An agentRequest is a permission question, or a call of a function or a hook.
type agentRequest struct {
	SessionID  string
	ToolCall   update
	Options    []permissionOption
	Function   string
	ToolCallID string
	Arguments  json.RawMessage
	Input      json.RawMessage
}

// A callback is the program's own code, ready to answer a request.
type callback func(context.Context, agentRequest) (any, error)

// callbacks are functions and hooks, by the ids that the agent knows them by.
type callbacks map[string]callback

func (c callbacks) add(fn callback) (id string) {
	id = "f" + strconv.Itoa(len(c)+1)
	c[id] = fn
	return id
}

// A caller is the request that a callback serves. It travels in the callback's context.
type caller struct {
	session *Session
	callID  string
	waiting context.Context // Ends when the session no longer waits for the callback.
	outer   *caller         // Set if the turn was itself begun by a callback.
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	return c
}

// SessionID names the session that a function, hook or permission handler was called for. It is
// empty for any other context.
func SessionID(ctx context.Context) string {
	if c := callerOf(ctx); c != nil {
		return c.session.id
	}
	return ""
}

// CallID is the [ToolCall.ID] that a function was called for. It is empty for any other context.
func CallID(ctx context.Context) string {
	if c := callerOf(ctx); c != nil {
		return c.callID
	}
	return ""
}

// waitsFor reports whether ctx comes from a callback that the session is waiting for, at any depth.
func (s *Session) waitsFor(ctx context.Context) bool {
	for c := callerOf(ctx); c != nil; c = c.outer {
		if c.session == s && c.waiting.Err() == nil {
			return true
		}
	}
	return false
}

func (s *Session) callBack(wanted context.Context, t *Turn, request agentRequest) (any, error) {
	fn, ok := s.callbacks[request.Function]
	if !ok {
		return nil, fmt.Errorf("the client has no function %q", request.Function)
	}
	return s.invoke(wanted, t, request, fn)
}

// invoke runs the program's code with the values of the turn's context, if there is a turn. It
// returns when that code does, or as soon as wanted ends.
func (s *Session) invoke(wanted context.Context, t *Turn, request agentRequest, fn callback) (any, error) {
	if wanted.Err() != nil {
		return nil, wanted.Err()
	}
	values := context.Background()
	if t != nil {
		values = context.WithoutCancel(t.ctx)
		defer t.passOnCancel() // If the callback cancelled the turn, the agent must hear that first.
	}
	ctx, cancel := context.WithCancel(values)
	defer cancel()
	c := &caller{session: s, callID: request.ToolCallID, waiting: ctx, outer: callerOf(values)}

	var result json.RawMessage
	err := errors.New("the callback ended its goroutine") // Stands after runtime.Goexit.
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
				s.agent.logger.Error("minime: a callback panicked", "panic", value, "stack", string(debug.Stack()))
			}
		}()
		result, err = answerOf(context.WithValue(ctx, callerKey{}, c), request, fn)
	}()
	select {
	case <-returned:
		return result, err
	case <-wanted.Done():
		return nil, wanted.Err()
	}
}

// answerOf renders the outcome at once, since MarshalJSON and Error methods can panic too.
func answerOf(ctx context.Context, request agentRequest, fn callback) (json.RawMessage, error) {
	value, err := fn(ctx, request)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	return json.Marshal(value)
}
