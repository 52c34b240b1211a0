package minime

import (
	"context"
	"encoding/json"
	"maps"
	"time"
)

// A SavedSession is a conversation that can be resumed.
type SavedSession struct {
	ID        string
	Dir       string
	Title     string
	UpdatedAt time.Time // Zero if the agent doesn't say.
}

// NewSession opens a conversation, which is saved.
func (a *Agent) NewSession(ctx context.Context, options ...SessionOption) (*Session, error) {
	return a.open(ctx, opening{method: "session/new"}, options)
}

// ResumeSession goes on with a saved conversation. Options are never saved, so give them again.
func (a *Agent) ResumeSession(ctx context.Context, id string, options ...SessionOption) (*Session, error) {
	if err := a.conn.offer.require(resuming); err != nil {
		return nil, err
	}
	return a.open(ctx, opening{method: "session/resume", id: id}, options)
}

// LoadSession is [Agent.ResumeSession], and also fills [Session.History].
func (a *Agent) LoadSession(ctx context.Context, id string, options ...SessionOption) (*Session, error) {
	if err := a.conn.offer.require(loading); err != nil {
		return nil, err
	}
	return a.open(ctx, opening{method: "session/load", id: id}, options)
}

// ListSessions returns this agent's saved sessions.
func (a *Agent) ListSessions(ctx context.Context) ([]SavedSession, error) {
	if err := a.conn.offer.require(listing); err != nil {
		return nil, err
	}
	var saved []SavedSession
	for params := (object{}); ; {
		var page struct {
			Sessions   []struct{ SessionID, Cwd, Title, UpdatedAt string }
			NextCursor string
		}
		if err := a.conn.call(ctx, "session/list", params, &page); err != nil {
			return nil, err
		}
		if page.Sessions == nil {
			return nil, ErrProtocol.errorf("the agent answered session/list with no list")
		}
		for _, s := range page.Sessions {
			updatedAt, _ := time.Parse(time.RFC3339, s.UpdatedAt)
			saved = append(saved, SavedSession{s.SessionID, s.Cwd, s.Title, updatedAt})
		}
		if page.NextCursor == "" {
			return saved, nil
		}
		params["cursor"] = page.NextCursor
	}
}

// DeleteSession deletes a saved conversation, after closing it if it is open.
func (a *Agent) DeleteSession(ctx context.Context, id string) error {
	if err := a.conn.offer.require(deleting); err != nil {
		return err
	}
	if s := a.conn.session(id); s != nil {
		if err := s.Close(); err != nil {
			return err
		}
	}
	return a.conn.call(ctx, "session/delete", object{"sessionId": id}, new(struct{}))
}

// An opening says which session to open, and how.
type opening struct {
	method string
	id     string // Empty for a new session.
	save   *bool
}

func (a *Agent) open(ctx context.Context, how opening, options []SessionOption) (*Session, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	c := configOf(options)
	s := newSession(a, maps.Clone(a.callbacks), c.onPermission)
	params, err := a.openParams(how, c, s)
	if err != nil {
		return nil, err
	}

	opened := make(chan error, 1)
	a.conn.open(s, how, params, func(err error) { opened <- err })
	select {
	case err := <-opened:
		if err != nil {
			return nil, err
		}
		return s, nil
	case <-ctx.Done():
		go func() { // Nobody else will hold the session that the agent is about to open.
			if <-opened == nil {
				s.closeOrWarn()
			}
		}()
		return nil, ctx.Err()
	}
}

func (a *Agent) openParams(how opening, c *config, s *Session) (object, error) {
	params := object{"cwd": a.dir, "mcpServers": []any{}}
	if how.method != "session/new" {
		params["sessionId"] = how.id
	}
	if c.dir != "" {
		dir, err := a.locate(c.dir)
		if err != nil {
			return nil, ErrRequest.errorf("%w", err)
		}
		params["cwd"] = dir
	}

	additions, err := c.definition()
	if err != nil {
		return nil, err
	}
	if additions.System != "" { // ACP has its own place for this, which other agents know too.
		if err := a.conn.offer.require(systemPrompts); err != nil {
			return nil, err
		}
		params["systemPrompt"] = object{"mode": "append", "content": []object{textBlock(additions.System)}}
		additions.System = ""
	}
	encoded, err := s.callbacks.encode(additions)
	if err == nil && encoded != nil {
		err = a.conn.offer.require(definitions)
	}
	params["_meta"] = object{"mm": struct {
		Agent          json.RawMessage `json:"agent,omitzero"`
		Save           *bool           `json:"save,omitzero"`
		AllowFunctions bool            `json:"allowFunctions,omitzero"`
	}{encoded, how.save, s.onPermission == nil}}
	return params, err
}
