//go:build cgo

package inprocess_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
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

func TestOneExecutableNeedsNoMM(t *testing.T) {
	program := testagent.Build(t, "./example")
	testagent.Folder(t, `
yolo: true
hooks: {pre_tool_use: [{run: "echo hooked > note"}]}
tools: [{name: act, run: 'read word < note; echo "$word"'}]`, callThenEcho)

	command := exec.Command(program, "agent.yaml", "Go")
	command.Env = []string{"PATH=/usr/bin:/bin", "MM_HOME=home", "MM_MODEL=" + os.Getenv("MM_MODEL")}
	if got := strings.TrimSpace(testagent.Output(t, command)); got != "hooked" {
		t.Errorf("it printed %q, want hooked", got)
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
