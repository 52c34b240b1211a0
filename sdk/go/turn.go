package minime

import (
	"context"
	"encoding/json"
	"iter"
	"sync"
	"time"
)

const (
	stallAt   = 1 << 20 // With this many bytes unread, a consumer has fallen behind.
	maxUnread = 64 << 20
	// cancelWithin is how long a cancelled turn waits for the agent's last words. The session's
	// next turn waits for them in any case.
	cancelWithin = 5 * time.Second
)

// A Turn is one prompt under way. Range over [Turn.Events], call [Turn.Wait], or both.
type Turn struct {
	conn    *connection
	ctx     context.Context
	cancel  context.CancelFunc
	request request
	done    chan struct{}
	decoded sync.Once

	mu          sync.Mutex
	readable    sync.Cond
	transcript  transcript
	backlog     []unreadEvent
	unread      int  // The bytes of the backlog's messages.
	streaming   bool // Whether anyone can still read an event.
	waitedFor   bool
	demand      demand
	sessionID   string      // Set while the prompt is with the agent.
	impatience  *time.Timer // Set once the agent has been told to cancel.
	overflowed  bool
	finished    bool
	interrupted error  // The context's error, if it ended before the turn did.
	spent       *Usage // Nil if the agent didn't say.
	reply       Reply
	err         error
}

type unreadEvent struct {
	Event
	size int
}

func newTurn(ctx context.Context, conn *connection, streaming bool) *Turn {
	t := &Turn{conn: conn, streaming: streaming, done: make(chan struct{})}
	t.readable.L = &t.mu
	t.ctx, t.cancel = context.WithCancel(ctx)
	t.pace()
	return t
}

// Events yields the turn's events as they happen, each once, and then its error if it failed.
// Leaving the loop early cancels the turn.
func (t *Turn) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		defer t.Cancel()
		defer t.stopStreaming()
		for event := t.take(); event != nil; event = t.take() {
			if !yield(event, nil) {
				return
			}
		}
		if _, err := t.Wait(); err != nil {
			yield(nil, err)
		}
	}
}

// Wait returns the reply once the turn has ended. With an error, the reply has what came before it.
func (t *Turn) Wait() (Reply, error) {
	t.mu.Lock()
	t.waitedFor = true
	t.pace()
	t.mu.Unlock()
	<-t.done
	t.decoded.Do(func() { // Here, the program's UnmarshalJSON methods can't hold up the reader.
		if t.err == nil {
			t.err = t.request.output.decode(t.reply, t.interrupted)
		}
		if t.err != nil && t.spent != nil {
			t.err = &TurnError{*t.spent, t.err}
		}
	})
	return t.reply, t.err
}

// Cancel ends the turn with the stop reason [Cancelled], as the end of its context does. It
// doesn't wait, and does nothing once the turn has ended.
func (t *Turn) Cancel() {
	t.cancel()
	t.passOnCancel()
}

// passOnCancel tells the agent, once, if the turn's context has ended.
func (t *Turn) passOnCancel() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil || t.finished || t.sessionID == "" || t.impatience != nil {
		return
	}
	_ = t.conn.peer.Notify("session/cancel", object{"sessionId": t.sessionID}) // It always encodes.
	t.impatience = time.AfterFunc(cancelWithin, func() { t.finish(response{StopReason: Cancelled}, nil) })
	t.pace()
}

// watch acts on the end of the turn's context, from the time that it has a session.
func (t *Turn) watch() {
	context.AfterFunc(t.ctx, func() {
		t.passOnCancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.impatience == nil { // The agent never saw the prompt, or has answered it.
			t.end(response{StopReason: Cancelled}, nil)
		}
	})
}

// send makes sure that the prompt is with the agent, and calls answered when the agent is done
// with it. It reports false if the turn has ended instead.
func (t *Turn) send(sessionID string, answered func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sessionID != "" {
		return true
	}
	if t.ctx.Err() != nil {
		t.end(response{StopReason: Cancelled}, nil)
		return false
	}
	err := t.conn.peer.Request("session/prompt", t.request.params(sessionID), func(result json.RawMessage, err error) {
		t.finish(responseOf(result, err))
		answered()
	})
	if err != nil {
		t.end(response{}, classify(err))
		return false
	}
	t.sessionID = sessionID
	return true
}

func (t *Turn) receive(u update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished || t.overflowed {
		return
	}
	event := t.transcript.add(u, t.sessionID)
	if !t.streaming {
		return
	}
	t.backlog = append(t.backlog, unreadEvent{event, len(u.params)})
	if t.unread += len(u.params); t.unread > maxUnread {
		t.overflowed, t.backlog, t.unread = true, nil, 0
		t.cancel()
	}
	t.pace()
	t.readable.Signal()
}

// take waits for the oldest unread event, and returns nil when there will be no more.
func (t *Turn) take() Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.backlog) == 0 {
		if t.finished {
			return nil
		}
		t.readable.Wait()
	}
	oldest := t.backlog[0]
	t.backlog[0] = unreadEvent{}
	t.backlog = t.backlog[1:]
	t.unread -= oldest.size
	t.pace()
	return oldest.Event
}

func (t *Turn) stopStreaming() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streaming, t.backlog, t.unread = false, nil, 0
}

// pace tells the reader whether anyone waits for this turn's next message. It needs t.mu held.
func (t *Turn) pace() {
	behind := t.unread > stallAt || t.demand == stalled && t.unread > stallAt/2
	now := awaited
	if t.finished {
		now = idle
	} else if behind && !t.waitedFor && t.ctx.Err() == nil {
		now = stalled
	}
	if now != t.demand {
		t.conn.flow.shift(t.demand, now)
		t.demand = now
	}
}

func (t *Turn) finish(r response, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(r, err)
}

// end keeps the first outcome that it is given. It needs t.mu held.
func (t *Turn) end(r response, err error) {
	if t.finished {
		return
	}
	t.finished, t.reply, t.spent, t.err = true, t.transcript.reply(r), r.Meta.MM.Usage, err
	if t.overflowed {
		t.err = ErrOverflow.errorf("the turn was cancelled: 64 MiB of its events were unread")
	}
	if t.impatience != nil {
		t.impatience.Stop()
	}
	t.interrupted = t.ctx.Err()
	t.cancel()
	t.pace()
	t.readable.Broadcast()
	close(t.done)
}
