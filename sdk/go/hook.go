package minime

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Hooks watch and guard a session. Each list runs in order.
type Hooks struct {
	SessionStart     []Hook `json:"session_start,omitempty"`      // Before the first turn.
	UserPromptSubmit []Hook `json:"user_prompt_submit,omitempty"` // Can block a prompt.
	PreToolUse       []Hook `json:"pre_tool_use,omitempty"`       // Can block, allow or change a call.
	PostToolUse      []Hook `json:"post_tool_use,omitempty"`
	Stop             []Hook `json:"stop,omitempty"` // Blocking sends the model back to work.
	SessionEnd       []Hook `json:"session_end,omitempty"`
}

// A Hook has a Func or a Run. In PreToolUse and UserPromptSubmit, one that fails, panics or
// times out blocks.
type Hook struct {
	Match   string        `json:"match,omitempty"` // For tool events, a glob of tool names.
	Func    HookFunc      `json:"-"`
	Run     string        `json:"run,omitempty"` // A shell command.
	Timeout time.Duration `json:"-"`             // A minute by default.

	id string
}

// A HookFunc is a function of this program as a hook. ctx is as for [Function.Call].
type HookFunc func(ctx context.Context, input HookInput) (HookOutput, error)

// A HookInput describes an event. Fields that don't apply to it are zero.
type HookInput struct {
	Event          string          `json:"hook_event_name"` // Such as "PreToolUse".
	SessionID      string          `json:"session_id"`
	Dir            string          `json:"cwd"`
	Source         string          `json:"source,omitempty"` // "startup" or "resume".
	Prompt         string          `json:"prompt,omitempty"`
	ToolName       string          `json:"tool_name,omitempty"`
	ToolInput      json.RawMessage `json:"tool_input,omitempty"`
	ToolResponse   json.RawMessage `json:"tool_response,omitempty"`
	LastMessage    string          `json:"last_assistant_message,omitempty"`
	StopHookActive bool            `json:"stop_hook_active,omitempty"` // A Stop hook has blocked in this turn.
	Raw            json.RawMessage `json:"-"`                          // The whole envelope.
}

// A HookOutput is what a hook makes of an event. The zero value lets it pass.
type HookOutput struct {
	Verdict      Verdict
	Reason       string // Why it is blocked, for the model; or why it is halted, for [Reply.Reason].
	UpdatedInput any    // In PreToolUse, the call's new arguments. Decode the old with [Unmarshal].
	Context      string // More for the model to read.
}

// A Verdict is a hook's decision.
type Verdict string

// The verdicts. Only PreToolUse can allow or ask.
const (
	VerdictBlock Verdict = "block"
	VerdictAllow Verdict = "allow"
	VerdictAsk   Verdict = "ask"
	VerdictHalt  Verdict = "halt" // Ends the whole turn, with [Refusal].
)

// MarshalJSON gives the form of an agent file.
func (h Hook) MarshalJSON() ([]byte, error) {
	type plain Hook
	return json.Marshal(struct {
		plain
		Function string  `json:"function,omitempty"`
		Seconds  float64 `json:"timeout,omitempty"`
	}{plain(h), h.id, h.Timeout.Seconds()})
}

func (h Hooks) bind(c callbacks) Hooks {
	for _, list := range []*[]Hook{
		&h.SessionStart, &h.UserPromptSubmit, &h.PreToolUse, &h.PostToolUse, &h.Stop, &h.SessionEnd,
	} {
		*list = slices.Clone(*list)
		for i, hook := range *list {
			if hook.Func != nil {
				(*list)[i].id = c.add(hook.Func.serve)
			}
		}
	}
	return h
}

func (f HookFunc) serve(ctx context.Context, request agentRequest) (any, error) {
	input := HookInput{Raw: request.Input}
	if err := json.Unmarshal(request.Input, &input); err != nil {
		return nil, err
	}
	output, err := f(ctx, input)
	if err != nil {
		return nil, err
	}
	if output.UpdatedInput != nil {
		updated, err := json.Marshal(output.UpdatedInput)
		if err == nil {
			err = checkUnrounded(input.ToolInput, updated)
		}
		if err != nil {
			return nil, fmt.Errorf("UpdatedInput: %w", err)
		}
	}
	return object{"output": output.envelope()}, nil
}

// envelope is what a command hook would print.
func (o HookOutput) envelope() any {
	if o.Verdict == VerdictHalt {
		return struct {
			Continue   bool   `json:"continue"`
			StopReason string `json:"stopReason,omitempty"`
		}{false, o.Reason}
	}
	var e struct {
		Decision Verdict `json:"decision,omitempty"`
		Reason   string  `json:"reason,omitempty"`
		Specific struct {
			Decision     Verdict `json:"permissionDecision,omitempty"`
			UpdatedInput any     `json:"updatedInput,omitempty"`
			Context      string  `json:"additionalContext,omitempty"`
		} `json:"hookSpecificOutput,omitzero"`
	}
	e.Reason, e.Specific.UpdatedInput, e.Specific.Context = o.Reason, o.UpdatedInput, o.Context
	if o.Verdict == VerdictBlock {
		e.Decision = o.Verdict
	} else {
		e.Specific.Decision = o.Verdict
	}
	return e
}
