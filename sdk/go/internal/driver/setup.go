package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"example.com/minime"
)

// setup is the keys that start and open share.
type setup struct {
	Definition       definition
	Cwd, System      string
	Permission       *callback
	Functions, Hooks []callback
}

// A definition reads an agent file's keys, those with two forms too.
type definition struct {
	minime.Definition
	Model  json.RawMessage            `json:"model"`
	Tools  []json.RawMessage          `json:"tools"`
	Agents map[string]json.RawMessage `json:"agents"`
}

type callback struct {
	ID                       int
	Name, Description, Agent string
	Parameters               any
	Confirm                  *bool
	Event, Match             string
	Timeout                  float64
	Steps, OnCancel          []step
	Throw                    string
	Answer                   json.RawMessage
}

func (s setup) options() []minime.SessionOption {
	d := s.Definition.typed()
	d.System = cmp.Or(s.System, d.System)
	for _, c := range s.Functions {
		if called, ok := d.Agents[c.Agent].(minime.Definition); ok {
			called.Tools = append(called.Tools, c.function())
			d.Agents[c.Agent] = called
		} else {
			d.Tools = append(d.Tools, c.function())
		}
	}
	for _, c := range s.Hooks {
		list := map[string]*[]minime.Hook{
			"session_start":      &d.Hooks.SessionStart,
			"user_prompt_submit": &d.Hooks.UserPromptSubmit,
			"pre_tool_use":       &d.Hooks.PreToolUse,
			"post_tool_use":      &d.Hooks.PostToolUse,
			"stop":               &d.Hooks.Stop,
			"session_end":        &d.Hooks.SessionEnd,
		}[c.Event]
		*list = append(*list, minime.Hook{Match: c.Match, Timeout: seconds(c.Timeout), Func: c.hook})
	}
	options := []minime.SessionOption{d, minime.WithDir(s.Cwd)}
	if s.Permission != nil {
		options = append(options, minime.WithPermission(s.Permission.decide))
	}
	return options
}

func (d definition) typed() minime.Definition {
	typed := d.Definition
	if d.Model != nil && json.Unmarshal(d.Model, &typed.Model.Name) != nil {
		check(json.Unmarshal(d.Model, &typed.Model))
	}
	for _, raw := range d.Tools {
		if name, ok := as[minime.BuiltIn](raw); ok {
			typed.Tools = append(typed.Tools, name)
		} else if command, ok := as[minime.Command](raw); ok {
			typed.Tools = append(typed.Tools, command)
		}
	}
	typed.Agents = map[string]minime.CalledAgent{}
	for name, raw := range d.Agents {
		if file, ok := as[minime.AgentFile](raw); ok {
			typed.Agents[name] = file
		} else if called, ok := as[definition](raw); ok {
			typed.Agents[name] = called.typed()
		}
	}
	return typed
}

func as[T any](raw json.RawMessage) (value T, ok bool) {
	err := minime.Unmarshal(raw, &value)
	return value, err == nil
}

// act is what every callback does before it answers.
func (c callback) act(ctx context.Context, seen line) error {
	emit(c.ID, seen)
	performAll(ctx, c.Steps)
	if c.OnCancel != nil {
		<-ctx.Done()
		performAll(context.WithoutCancel(ctx), c.OnCancel)
	}
	if c.Throw != "" {
		return errors.New(c.Throw)
	}
	return nil
}

func (c callback) function() minime.Function {
	return minime.Function{
		Name:        c.Name,
		Description: c.Description,
		Parameters:  c.Parameters,
		SkipConfirm: c.Confirm != nil && !*c.Confirm,
		Call: func(ctx context.Context, arguments json.RawMessage) (any, error) {
			seen := line{"arguments": arguments, "sessionId": minime.SessionID(ctx), "callId": minime.CallID(ctx)}
			return c.Answer, c.act(ctx, seen)
		},
	}
}

func (c callback) hook(ctx context.Context, input minime.HookInput) (minime.HookOutput, error) {
	printed, _ := as[struct {
		Decision           minime.Verdict
		Reason, StopReason string
		Continue           *bool
		HookSpecificOutput struct {
			PermissionDecision                          minime.Verdict
			PermissionDecisionReason, AdditionalContext string
			UpdatedInput                                any
		}
	}](c.Answer)
	if printed.Continue != nil && !*printed.Continue {
		printed.Decision, printed.Reason = minime.VerdictHalt, printed.StopReason
	}
	specific := printed.HookSpecificOutput
	if specific.PermissionDecision == "deny" {
		specific.PermissionDecision = minime.VerdictBlock
	}
	return minime.HookOutput{
		Verdict:      cmp.Or(printed.Decision, specific.PermissionDecision),
		Reason:       cmp.Or(printed.Reason, specific.PermissionDecisionReason),
		UpdatedInput: specific.UpdatedInput,
		Context:      specific.AdditionalContext,
	}, c.act(ctx, line{"input": input})
}

func (c callback) decide(ctx context.Context, call minime.ToolCall) minime.Decision {
	if err := c.act(ctx, line{"name": call.Name, "arguments": call.Arguments, "sessionId": call.SessionID}); err != nil {
		panic(err) // A handler's only way to fail.
	}
	switch string(c.Answer) {
	case `true`:
		return minime.Allow()
	case `"always"`:
		return minime.AllowAlways()
	}
	refusal, _ := as[struct{ Reason string }](c.Answer)
	return minime.Deny(refusal.Reason)
}
