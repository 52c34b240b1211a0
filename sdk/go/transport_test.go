package minime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"example.com/minime"
)

// A playedAgent is a test double of an agent. It is in memory, so that time can be simulated.
type playedAgent struct {
	replies  map[string][]string // By method, its lines for each request in turn. $ID is the request's id.
	messages chan string
	closed   chan struct{}
}

func play(t *testing.T, replies map[string][]string, options ...minime.Option) *minime.Agent {
	t.Helper()
	replies["initialize"] = []string{`{"id":$ID,"result":{"protocolVersion":1,"agentCapabilities":` +
		`{"sessionCapabilities":{"close":{}},"_meta":{"mm":{"extensions":["agent"]}}}}}`}
	replies["session/new"] = []string{`{"id":$ID,"result":{"sessionId":"s"}}`}
	played := &playedAgent{replies, make(chan string, 100), make(chan struct{})}
	agent, err := minime.Open(t.Context(), func([]string) (minime.Transport, error) { return played, nil }, options...)
	check(t, err)
	t.Cleanup(func() { check(t, agent.Close()) })
	return agent
}

func (p *playedAgent) Send(message []byte) error {
	var request struct {
		ID     json.RawMessage
		Method string
	}
	err := json.Unmarshal(message, &request)
	if replies := p.replies[request.Method]; len(replies) > 0 {
		p.replies[request.Method] = replies[1:]
		for line := range strings.Lines(replies[0]) {
			p.messages <- strings.ReplaceAll(line, "$ID", string(request.ID))
		}
	}
	return err
}

func (p *playedAgent) Receive() ([]byte, error) {
	select {
	case message := <-p.messages:
		return []byte(message), nil
	case <-p.closed:
		return nil, io.EOF
	}
}

func (p *playedAgent) Close() error {
	close(p.closed)
	return nil
}

func TestCancelDoesNotWaitForEverOnADeafAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := newSession(t, play(t, map[string][]string{})).Stream(t.Context(), "Hi")
		turn.Cancel()
		stops(t, turn, minime.Cancelled)
	})
}

func TestAWithdrawnRequestNeverReachesTheNextTurn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // The reader then runs ahead of the callback.
	type customer struct{}
	for _, method := range []string{"_mm/function", "session/request_permission"} {
		synctest.Test(t, func(t *testing.T) {
			var strayed atomic.Bool
			note := func(ctx context.Context) { strayed.Store(ctx.Value(customer{}) != nil) }
			agent := play(t, map[string][]string{"session/cancel": {fmt.Sprintf(`
				{"id":"q","method":%q,"params":{"sessionId":"s","function":"f1","arguments":{},"toolCall":{"toolCallId":"c"}}}
				{"method":"$/cancel_request","params":{"requestId":"q"}}
				{"id":3,"result":{"stopReason":"cancelled"}}`, method)}},
				act(func(ctx context.Context) (any, error) { note(ctx); return nil, nil }),
				minime.WithPermission(func(ctx context.Context, _ minime.ToolCall) minime.Decision { note(ctx); return minime.Allow() }))
			session := newSession(t, agent)
			first := session.Stream(t.Context(), "One")
			second := session.Stream(context.WithValue(t.Context(), customer{}, "second"), "Two")
			first.Cancel()
			synctest.Wait()
			second.Cancel()
			equal(t, len(stops(t, second, minime.Cancelled).ToolCalls), 0)
			equal(t, strayed.Load(), false)
		})
	}
}
