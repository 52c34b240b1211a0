package minime_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"example.com/minime"
)

const (
	callThenEcho = `[{calls: [{name: act, arguments: {}}]}, {echo: input}]`
	actByCommand = "tools: [{name: act, run: touch acted}]\n"
)

func act(fn func(context.Context) (any, error)) minime.SessionOption {
	return minime.WithTools(minime.Func("act", "Acts.", func(ctx context.Context, _ struct{}) (any, error) { return fn(ctx) }))
}

func neverActed(t *testing.T) {
	t.Helper()
	_, err := os.Stat("acted")
	fails(t, err, fs.ErrNotExist, "")
}

func TestAFunctionThatBreaksIsAToolError(t *testing.T) {
	agent := start(t, "", callThenEcho, minime.WithLogger(slog.New(slog.DiscardHandler)))
	for saying, fn := range map[string]func(context.Context) (any, error){
		"panic: out of tea":   func(context.Context) (any, error) { panic("out of tea") },
		"ended its goroutine": func(context.Context) (any, error) { runtime.Goexit(); return nil, nil },
		"NaN":                 func(context.Context) (any, error) { return math.NaN(), nil },
		"nil pointer":         func(context.Context) (any, error) { return nil, (*fs.PathError)(nil) },
	} {
		reply, err := newSession(t, agent, act(fn)).Run(t.Context(), "Go")
		check(t, err)
		equal(t, reply.ToolCalls[0].Status, minime.ToolFailed)
		contains(t, reply.Text, saying)
	}
}

func TestCallbacksGetTheValuesOfTheirTurn(t *testing.T) {
	type customer struct{}
	agent := start(t, "", callThenEcho, act(func(ctx context.Context) (any, error) { return ctx.Value(customer{}), nil }))
	turns := map[string]*minime.Turn{}
	for _, name := range []string{"first", "second"} {
		turns[name] = agent.Stream(context.WithValue(t.Context(), customer{}, name), "Go")
	}
	for name, turn := range turns {
		equal(t, stops(t, turn, minime.EndTurn).Text, name)
	}
}

func TestReentryIsSeenThroughAnotherSession(t *testing.T) {
	agent := start(t, "", callThenEcho)
	var outer, inner *minime.Session
	prompt := func(session **minime.Session) minime.SessionOption {
		return act(func(ctx context.Context) (any, error) {
			reply, err := (*session).Run(ctx, "Go")
			return reply.Text, err
		})
	}
	outer, inner = newSession(t, agent, prompt(&inner)), newSession(t, agent, prompt(&outer))
	reply, err := outer.Run(t.Context(), "Go")
	check(t, err)
	contains(t, reply.Text, "cannot prompt its own session")
}

func TestAHandlerThatCancelsCannotAlsoAllow(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	agent := start(t, actByCommand, callThenEcho, minime.WithPermission(func(context.Context, minime.ToolCall) minime.Decision {
		cancel()
		return minime.Allow()
	}))
	stops(t, agent.Stream(ctx, "Go"), minime.Cancelled)
	neverActed(t)
}

func TestACallbackCanCloseTheAgent(t *testing.T) {
	agent := start(t, "", callThenEcho)
	closed := make(chan error, 1)
	session := newSession(t, agent, act(func(context.Context) (any, error) {
		closed <- agent.Close()
		return nil, nil
	}))
	stops(t, session.Stream(t.Context(), "Go"), minime.Cancelled)
	check(t, <-closed)
}

func TestHavingNoHandlerIsWarnedOfOnce(t *testing.T) {
	var log bytes.Buffer
	agent := start(t, actByCommand, callThenEcho, minime.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for range 2 {
		equal(t, len(stops(t, agent.Stream(t.Context(), "Go"), minime.EndTurn).Refused), 1)
	}
	equal(t, strings.Count(log.String(), "WithPermission"), 1)
	neverActed(t)
}

func TestHookVerdicts(t *testing.T) {
	agent := start(t, actByCommand, callThenEcho, minime.WithPermission(func(context.Context, minime.ToolCall) minime.Decision {
		return minime.Deny("asked")
	}))
	run := func(output minime.HookOutput) string {
		guarded := beforeTools(func(context.Context, minime.HookInput) (minime.HookOutput, error) { return output, nil })
		return stops(t, newSession(t, agent, guarded).Stream(t.Context(), "Go"), minime.EndTurn).Text
	}
	contains(t, run(minime.HookOutput{Verdict: minime.VerdictBlock, Reason: "Code freeze"}), "Code freeze")
	contains(t, run(minime.HookOutput{Verdict: minime.VerdictAsk}), "asked")
	contains(t, run(minime.HookOutput{Verdict: "blok"}), "blok")
	neverActed(t)
	contains(t, run(minime.HookOutput{Verdict: minime.VerdictAllow, Context: "Take care"}), "Take care")
}

func beforeTools(fn minime.HookFunc) minime.Definition {
	return minime.Definition{Yolo: new(true), Hooks: minime.Hooks{PreToolUse: []minime.Hook{{Func: fn}}}}
}

func TestAHookCanHaltTheTurn(t *testing.T) {
	agent := start(t, actByCommand, callThenEcho, beforeTools(func(context.Context, minime.HookInput) (minime.HookOutput, error) {
		return minime.HookOutput{Verdict: minime.VerdictHalt, Reason: "Over budget"}, nil
	}))
	contains(t, stops(t, agent.Stream(t.Context(), "Go"), minime.Refusal).Reason, "Over budget")
	neverActed(t)
}

func TestARecursiveTypeTakesParametersOfYourOwn(t *testing.T) {
	type tree struct{ Children []tree }
	count := minime.Func("act", "Counts.", func(_ context.Context, root tree) (int, error) { return len(root.Children), nil })
	count.Parameters = json.RawMessage(`{"type": "object", "properties": {"Children": {"items": {"$ref": "#"}}}}`)
	agent := start(t, "", `[{calls: [{name: act, arguments: {Children: [{}, {}]}}]}, {echo: input}]`, minime.WithTools(count))
	equal(t, stops(t, agent.Stream(t.Context(), "Go"), minime.EndTurn).Text, "2")
}
