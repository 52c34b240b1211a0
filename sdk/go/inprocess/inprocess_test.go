//go:build cgo

package inprocess_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/minime"
	"example.com/minime/inprocess"
	"example.com/minime/internal/testagent"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const callThenEcho = `[{calls: [{name: act, arguments: {}}]}, {echo: input}]`

// answer opens an agent, runs one turn and closes it.
func answer(t *testing.T, options ...minime.Option) string {
	t.Helper()
	ctx := context.Background()
	agent, err := inprocess.Start(ctx, "agent.yaml", options...)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := agent.Run(ctx, "Go")
	if err := errors.Join(err, agent.Close()); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(reply.Text)
}

func TestOneExecutableRunsAWholeAgentFile(t *testing.T) {
	program := testagent.Build(t, "./example")
	node, nodeErr := exec.LookPath("node")
	server, serverErr := filepath.Abs("../../../node_modules/.bin/mcp-server-everything")
	if err := errors.Join(nodeErr, serverErr); err != nil {
		t.Fatal(err)
	}
	outside := filepath.Join(t.TempDir(), "escaped")
	testagent.Folder(t, fmt.Sprintf(`
yolo: true
sandbox: {}
hooks: {pre_tool_use: [{match: act, run: "echo hooked > note"}]}
tools: [{name: act, run: 'cat note; touch "%s" 2>/dev/null || echo confined'}]
mcp: {everything: {command: %q, args: [%q]}}
agents: {expert: {model: script/expert.yaml}}`, outside, node, server), `
- calls:
    - {name: act, arguments: {}}
    - {name: everything__echo, arguments: {message: served}}
    - {name: expert, arguments: {task: Advise}}
- echo: input`)
	testagent.Write(t, "expert.yaml", `[{text: advised}]`)

	command := exec.Command(program, "agent.yaml", "Go") // With no mm to be found.
	command.Env = []string{"PATH=/usr/bin:/bin", "MM_HOME=home", "MM_MODEL=" + os.Getenv("MM_MODEL")}
	got := strings.Join(strings.Fields(testagent.Output(t, command)), " ")
	if want := "hooked confined Echo: served advised"; got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
}

func TestEachAgentHasItsOwnEnvironment(t *testing.T) {
	testagent.Folder(t, "yolo: true\ntools: [{name: act, run: 'echo \"$WORD\"'}]", callThenEcho)
	t.Setenv("WORD", "inherited")
	if got := answer(t, minime.WithEnv(append(os.Environ(), "WORD=given"))); got != "given" {
		t.Errorf("with WithEnv, the tool saw %q", got)
	}
	if got := answer(t); got != "inherited" {
		t.Errorf("by default, the tool saw %q", got)
	}
}

// Go lets SIGPIPE kill the program when it is raised on a thread that isn't Go's.
func TestAHookThatReadsNoInputSparesTheProgram(t *testing.T) {
	script := fmt.Sprintf(`[{text: %s}]`, strings.Repeat("x", 1<<20))
	testagent.Folder(t, `hooks: {stop: [{run: "exec <&-; sleep 0.1; touch hooked"}]}`, script)
	answer(t)
	if _, err := os.Stat("hooked"); err != nil {
		t.Error(err)
	}
}

func TestStartRefusesWhatItCannotHonour(t *testing.T) {
	if _, err := inprocess.Start(t.Context(), "", minime.WithBinary("mm")); !errors.Is(err, minime.ErrConfig) {
		t.Errorf("WithBinary gave %v", err)
	}
	if _, err := inprocess.Start(t.Context(), "agent.yaml\x00.bak"); !errors.Is(err, minime.ErrStart) {
		t.Errorf("a NUL gave %v", err)
	}
}
