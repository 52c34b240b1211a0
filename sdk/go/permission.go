package minime

import (
	"context"
	"slices"
)

// A PermissionHandler decides on a tool call. It has no time limit, and a panic refuses. ctx has
// the values of the turn's context, and ends when the turn does.
type PermissionHandler func(ctx context.Context, call ToolCall) Decision

// A Decision is a handler's answer. The zero value refuses.
type Decision struct {
	allowed, always bool
	reason          string
}

// Allow lets the call run.
func Allow() Decision { return Decision{allowed: true} }

// AllowAlways lets the call run, and the same call later in the session.
func AllowAlways() Decision { return Decision{allowed: true, always: true} }

// Deny refuses the call. The model reads the reason, which may be empty.
func Deny(reason string) Decision { return Decision{reason: reason} }

type permissionOption struct{ OptionID, Kind string }

var questionCancelled = object{"outcome": object{"outcome": "cancelled"}}

// outcome never picks an option that allows more than the decision does.
func (d Decision) outcome(options []permissionOption) object {
	kinds := []string{"reject_once", "reject_always"}
	if d.always {
		kinds = []string{"allow_always", "allow_once"}
	} else if d.allowed {
		kinds = []string{"allow_once"}
	}
	for _, kind := range kinds {
		i := slices.IndexFunc(options, func(o permissionOption) bool { return o.Kind == kind })
		if i < 0 {
			continue
		}
		answer := object{"outcome": object{"outcome": "selected", "optionId": options[i].OptionID}}
		if d.reason != "" {
			answer["_meta"] = object{"mm": object{"reason": d.reason}}
		}
		return answer
	}
	return questionCancelled
}

func (s *Session) askPermission(wanted context.Context, t *Turn, request agentRequest) (any, error) {
	if t == nil { // Some agents work on between turns.
		call := new(transcript).updateCall(request.ToolCall, s.id)
		return s.decide(wanted, nil, call).outcome(request.Options), nil
	}
	wanted, stop := context.WithCancel(wanted)
	defer stop()
	defer context.AfterFunc(t.ctx, stop)()
	defer t.passOnCancel()
	if t.ctx.Err() != nil {
		return questionCancelled, nil
	}

	t.mu.Lock()
	call := t.transcript.updateCall(request.ToolCall, s.id)
	t.mu.Unlock()
	decision := s.decide(wanted, t, call)
	if wanted.Err() != nil || t.ctx.Err() != nil {
		return questionCancelled, nil
	}
	if !decision.allowed {
		t.mu.Lock()
		t.transcript.refused = append(t.transcript.refused, call.ID)
		t.mu.Unlock()
	}
	return decision.outcome(request.Options), nil
}

// decide asks the handler, and fails closed.
func (s *Session) decide(wanted context.Context, t *Turn, call ToolCall) Decision {
	if s.onPermission == nil {
		s.agent.nobodyToAsk.Do(func() {
			s.agent.logger.Warn("minime: a call was refused because nobody could be asked; "+
				"pass WithPermission, or allow it in the agent's permissions", "tool", call.Name)
		})
		return Decision{}
	}
	var decision Decision
	_, err := s.invoke(wanted, t, agentRequest{}, func(ctx context.Context, _ agentRequest) (any, error) {
		decision = s.onPermission(ctx, call)
		return nil, nil
	})
	if err != nil {
		return Decision{}
	}
	return decision
}
