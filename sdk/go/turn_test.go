package minime_test

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"testing"

	"example.com/minime"
	"example.com/minime/internal/testagent"
)

const countForEver = `{when: Count, text: [one, {pause: 600}]}`

func awaitText(turn *minime.Turn, then func()) {
	for event := range turn.Events() {
		if _, ok := event.(minime.TextEvent); ok {
			then()
		}
	}
}

func stops(t *testing.T, turn *minime.Turn, want minime.StopReason) minime.Reply {
	t.Helper()
	reply, err := turn.Wait()
	check(t, err)
	equal(t, reply.StopReason, want)
	return reply
}

func TestCancellingAQueuedTurnSparesTheOthers(t *testing.T) {
	session := newSession(t, start(t, "", `[`+countForEver+`, {echo: conversation}]`))
	ctx, cancel := context.WithCancel(t.Context())
	first, second, third := session.Stream(t.Context(), "Count"), session.Stream(ctx, "2"), session.Stream(t.Context(), "3")

	cancel()
	stops(t, second, minime.Cancelled)
	awaitText(first, first.Cancel)
	equal(t, stops(t, first, minime.Cancelled).Text, "one")
	equal(t, stops(t, third, minime.EndTurn).Text, "Count\n3")
}

func TestSessionCancelEndsTheQueue(t *testing.T) {
	session := newSession(t, start(t, "", `[`+countForEver+`, {text: Too late}]`))
	first, second := session.Stream(t.Context(), "Count"), session.Stream(t.Context(), "Next")
	awaitText(first, session.Cancel)
	stops(t, first, minime.Cancelled)
	equal(t, stops(t, second, minime.Cancelled).Text, "")
}

func TestCloseEndsAStreamThatNobodyReads(t *testing.T) {
	agent := start(t, "", `[{text: [{text: x, times: 10000}, {pause: 600}]}]`)
	turn := agent.Stream(t.Context(), "Flood")
	for range turn.Events() {
		check(t, agent.Close())
		break
	}
	stops(t, turn, minime.Cancelled)
}

func TestAFailedTurnKeepsItsTextAndUsage(t *testing.T) {
	agent := start(t, "", `
- {calls: [{name: absent, arguments: {}}], usage: {input: 10, output: 3}}
- {text: Half, error: {kind: auth, status: 401, message: No key}}`)
	reply, err := agent.Run(t.Context(), "Hi")
	fails(t, err, minime.ErrModel, "No key")
	failure, _ := errors.AsType[*minime.ModelError](err)
	equal(t, failure.Status, 401)
	equal(t, reply.Text, "Half")
	equal(t, reply.Usage.TotalTokens, 13)
	failed, _ := errors.AsType[*minime.TurnError](err)
	equal(t, failed.Usage, reply.Usage)
}

func TestOutputIsWholeOrUntouched(t *testing.T) {
	agent := start(t, "", `
- `+countForEver+`
- {when: Good, calls: [{name: final_answer, arguments: {name: db, address: 192.0.2.1}}]}
- {when: Bad, calls: [{name: final_answer, arguments: {name: web, address: none}}]}`)
	type host struct {
		Name    string     `json:"name"`
		Address netip.Addr `json:"address"`
	}
	var got host
	_, err := agent.Run(t.Context(), "Good", minime.Output(&got))
	check(t, err)

	_, err = agent.Run(t.Context(), "Bad", minime.Output(&got))
	fails(t, err, minime.ErrOutput, "doesn't fit")
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = agent.Run(ctx, "Count", minime.Output(&got))
	fails(t, err, minime.ErrOutput, "")
	fails(t, err, context.DeadlineExceeded, "")
	equal(t, got, host{"db", netip.MustParseAddr("192.0.2.1")})

	_, err = agent.Run(t.Context(), "Good", minime.Output[host](nil))
	fails(t, err, minime.ErrRequest, "nil pointer")
}

func TestTraceparentIsSent(t *testing.T) {
	const trace = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"
	testagent.Folder(t, "", `[{text: Hello}]`)
	agent, err := minime.Spawn(t.Context(), []string{"sh", "-c", `tee sent | "${MM_BIN:-mm}" -acp -config agent.yaml`})
	check(t, err)
	_, err = agent.Run(t.Context(), "Hi", minime.Traceparent(trace))
	check(t, errors.Join(err, agent.Close()))
	sent, err := os.ReadFile("sent")
	check(t, err)
	contains(t, string(sent), `"_meta":{"traceparent":"`+trace+`"}`)
}

func TestAttachments(t *testing.T) {
	agent := start(t, "", `[{echo: input}]`)
	reply, err := agent.Run(t.Context(), "Read \xff", minime.FileData("a b.txt", []byte("BM is no bitmap")))
	check(t, err)
	contains(t, reply.Text, "Read \uFFFD")
	contains(t, reply.Text, "BM is no bitmap")

	_, err = agent.Run(t.Context(), "Look", minime.File("absent.txt"))
	fails(t, err, fs.ErrNotExist, "absent.txt")
	_, err = agent.Run(t.Context(), "Look", minime.Image("agent.yaml"))
	fails(t, err, minime.ErrRequest, "agent.yaml is not a PNG")
	check(t, os.Truncate("agent.yaml", 1<<30))
	_, err = agent.Run(t.Context(), "Look", minime.File("agent.yaml"))
	fails(t, err, minime.ErrLimit, "agent.yaml")
}
