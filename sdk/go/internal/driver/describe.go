package main

import (
	"encoding/json"
	"errors"
	"maps"
	"os"

	"example.com/minime"
)

// A line is what the driver saw, in the suite's vocabulary.
type line map[string]any

// emit makes one write, which a file keeps whole among goroutines.
func emit(id int, seen line) {
	whole := line{"id": id}
	maps.Copy(whole, seen)
	check(json.NewEncoder(os.Stdout).Encode(whole))
}

func each[T any](items []T, describe func(T) any) []any {
	described := []any{}
	for _, item := range items {
		described = append(described, describe(item))
	}
	return described
}

func describeReply(reply minime.Reply, output any) line {
	return line{
		"text":       reply.Text,
		"thoughts":   reply.Thoughts,
		"stopReason": reply.StopReason,
		"usage":      reply.Usage,
		"output":     output,
		"refused":    each(reply.Refused, func(call minime.ToolCall) any { return call.Name }),
		"toolCalls": each(reply.ToolCalls, func(call minime.ToolCall) any {
			return line{"name": call.Name, "arguments": call.Arguments, "status": call.Status, "output": call.Output}
		}),
	}
}

func describeEvent(event minime.Event) line {
	switch e := event.(type) {
	case minime.TextEvent:
		return line{"type": "text", "text": e.Text}
	case minime.ThoughtEvent:
		return line{"type": "thought", "text": e.Text}
	case minime.ToolCallEvent:
		return line{"type": "tool_call", "name": e.Name}
	case minime.ToolUpdateEvent:
		return line{"type": "tool_update", "status": e.Status}
	case minime.OtherEvent:
		return line{"type": "other", "kind": e.Kind}
	}
	return nil
}

func describeError(err error) line {
	kind, _ := errors.AsType[minime.Kind](err)
	described := line{"kind": string(kind), "message": err.Error()}
	if exit, ok := errors.AsType[*minime.ExitError](err); ok {
		described["status"], described["stderr"] = exit.Status, exit.Stderr
	}
	if model, ok := errors.AsType[*minime.ModelError](err); ok {
		described["status"], described["cause"] = model.Status, model.Cause
	}
	if failed, ok := errors.AsType[*minime.TurnError](err); ok {
		described["usage"] = failed.Usage
	}
	return described
}
