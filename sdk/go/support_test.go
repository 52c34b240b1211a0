package minime_test

import (
	"errors"
	"strings"
	"testing"

	"example.com/minime"
	"example.com/minime/internal/testagent"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start runs the real mm on a scripted test double of a model.
func start(t *testing.T, keys, script string, options ...minime.Option) *minime.Agent {
	t.Helper()
	testagent.Folder(t, keys, script)
	agent, err := minime.Start(t.Context(), "agent.yaml", options...)
	check(t, err)
	t.Cleanup(func() { check(t, agent.Close()) })
	return agent
}

func newSession(t *testing.T, agent *minime.Agent, options ...minime.SessionOption) *minime.Session {
	t.Helper()
	session, err := agent.NewSession(t.Context(), options...)
	check(t, err)
	return session
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("got %q, want %q in it", text, part)
	}
}

func fails(t *testing.T, err, want error, saying string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
	contains(t, err.Error(), saying)
}
