package minime

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// maxIdleUpdates is how many updates that come between turns are kept for the next.
const maxIdleUpdates = 1000

// A Session is one saved conversation. Its prompts run in the order given.
type Session struct {
	agent        *Agent
	id           string
	history      []Message
	callbacks    callbacks
	onPermission PermissionHandler
	close        func() error

	mu     sync.Mutex
	turns  []*Turn // Updates don't name their prompt, so only the first is with the agent.
	idle   []update
	closed bool
}

func newSession(a *Agent, own callbacks, onPermission PermissionHandler) *Session {
	if onPermission == nil {
		onPermission = a.onPermission
	}
	s := &Session{agent: a, callbacks: own, onPermission: onPermission}
	s.close = sync.OnceValue(s.shutDown)
	return s
}

// opened gives the session its id and its updates so far, before anyone else can reach it.
func (s *Session) opened(id string, updates []update, replayed bool) {
	s.id = id
	if replayed {
		s.history = historyOf(updates)
	} else {
		s.idle = updates
	}
}

// ID names the session for [Agent.ResumeSession].
func (s *Session) ID() string { return s.id }

// History is what had been said when [Agent.LoadSession] opened the session; otherwise nil.
func (s *Session) History() []Message { return s.history }

// Run performs one turn. With an error, the reply has what came before it.
func (s *Session) Run(ctx context.Context, prompt string, options ...TurnOption) (Reply, error) {
	return s.begin(newTurn(ctx, s.agent.conn, false), prompt, options).Wait()
}

// Stream begins the same as [Session.Run], and returns at once with the turn.
func (s *Session) Stream(ctx context.Context, prompt string, options ...TurnOption) *Turn {
	return s.begin(newTurn(ctx, s.agent.conn, true), prompt, options)
}

// Steer adds a message to the running turn, which the model reads at its next step. It reports
// false, having added nothing, if no turn is running.
func (s *Session) Steer(ctx context.Context, prompt string, attachments ...Attachment) (bool, error) {
	conn := s.agent.conn
	s.mu.Lock()
	err := s.checkOpen()
	s.mu.Unlock()
	if err != nil {
		return false, err
	}
	if err := conn.offer.require(steering); err != nil {
		return false, err
	}
	blocks, err := blocksOf(prompt, attachments, conn.offer)
	if err != nil {
		return false, err
	}
	var result struct{ Outcome string }
	err = conn.call(ctx, "_session/steering", object{
		"sessionId": s.id,
		"prompt":    blocks,
		"_meta":     object{"steering": object{"idleBehavior": "promptRequired"}},
	}, &result)
	return result.Outcome == "injected", err
}

// Cancel cancels the running turn and those queued behind it.
func (s *Session) Cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.turns {
		t.Cancel()
	}
}

// Close cancels the session's turns and frees it. It stays saved.
func (s *Session) Close() error { return s.close() }

func (s *Session) shutDown() error {
	conn := s.agent.conn
	defer conn.forget(s.id) // Last, since session_end hooks still call back.

	s.mu.Lock()
	s.closed = true
	turns := slices.Clone(s.turns)
	s.mu.Unlock()
	s.Cancel()

	if conn.offer[closing] {
		err := conn.call(context.Background(), "session/close", object{"sessionId": s.id}, new(struct{}))
		if err != nil && !errors.Is(err, ErrExited) && !errors.Is(err, ErrClosed) {
			return err
		}
	}
	for _, t := range turns {
		<-t.done
	}
	return nil
}

func (s *Session) closeOrWarn() {
	if err := s.Close(); err != nil {
		s.agent.logger.Warn("minime: a session could not be closed", "session", s.id, "error", err)
	}
}

// checkOpen needs s.mu held.
func (s *Session) checkOpen() error {
	if s.closed {
		return ErrClosed.errorf("session %s is closed", s.id)
	}
	return nil
}

func (s *Session) begin(t *Turn, prompt string, options []TurnOption) *Turn {
	if err := t.request.prepare(prompt, options, s.agent.conn.offer); err != nil {
		t.finish(response{}, err)
	} else if s.waitsFor(t.ctx) {
		t.finish(response{}, ErrReentrant.errorf("a callback cannot prompt its own session, which is waiting for it"))
	} else {
		s.enqueue(t)
	}
	return t
}

func (s *Session) enqueue(t *Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkOpen(); err != nil {
		t.finish(response{}, err)
		return
	}
	s.turns = append(s.turns, t)
	t.watch()
	s.advance()
}

// advance sends the first turn's prompt, unless one is with the agent. It needs s.mu held.
func (s *Session) advance() {
	for len(s.turns) > 0 {
		if t := s.turns[0]; t.send(s.id, s.next) {
			for _, u := range s.idle {
				t.receive(u)
			}
			s.idle = nil
			return
		}
		s.turns = slices.Delete(s.turns, 0, 1)
	}
}

// next goes on once the agent has answered the first turn's prompt.
func (s *Session) next() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns = slices.Delete(s.turns, 0, 1)
	s.advance()
}

// running returns nil between turns.
func (s *Session) running() *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.turns) == 0 {
		return nil
	}
	return s.turns[0]
}

func (s *Session) receive(u update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.turns) > 0 {
		s.turns[0].receive(u)
	} else if s.idle = append(s.idle, u); len(s.idle) > maxIdleUpdates {
		s.idle = s.idle[1:]
	}
}
