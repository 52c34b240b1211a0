package minime_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"example.com/minime"
	"example.com/minime/internal/testagent"
)

func TestStartNamesWhatIsWrong(t *testing.T) {
	testagent.Folder(t, "", `[]`)
	noSchema := minime.Func("pipe", "", func(context.Context, struct{ C chan int }) (int, error) { return 0, nil })
	for saying, c := range map[string]struct {
		option minime.Option
		want   error
	}{
		"no-such-mm":      {minime.WithBinary("no-such-mm"), exec.ErrNotFound},
		"nowhere":         {minime.WithDir("nowhere"), fs.ErrNotExist},
		"not a directory": {minime.WithDir("agent.yaml"), minime.ErrStart},
		"not UTF-8":       {minime.WithDir("caf\xe9"), minime.ErrStart},
		"function pipe":   {minime.WithTools(noSchema), minime.ErrConfig},
		"has no Call":     {minime.WithTools(minime.Function{Name: "empty"}), minime.ErrConfig},
		"tool 0 is nil":   {minime.WithTools(nil), minime.ErrConfig},
	} {
		_, err := minime.Start(t.Context(), "agent.yaml", c.option)
		fails(t, err, c.want, saying)
	}

	_, err := minime.Start(t.Context(), "", minime.Definition{}, minime.Definition{})
	fails(t, err, minime.ErrConfig, "only one Definition")
	_, err = minime.Spawn(t.Context(), []string{"true"}, minime.WithBinary("mm"))
	fails(t, err, minime.ErrConfig, "WithBinary")
	_, err = minime.Spawn(t.Context(), nil)
	fails(t, err, minime.ErrStart, "empty")
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return 0, errors.New("a writer that fails must not stop the draining")
}

func TestStartGivesUpWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	mute := []string{"sh", "-c", "echo started >&2; cat >/dev/null"}
	_, err := minime.Spawn(ctx, mute, minime.WithStderr(writerFunc(func([]byte) { cancel() })))
	fails(t, err, context.Canceled, "")
}

func TestAgentOutlivesTheContextOfItsStart(t *testing.T) {
	testagent.Folder(t, "", `[{text: Hello}]`)
	ctx, cancel := context.WithCancel(t.Context())
	agent, err := minime.Start(ctx, "agent.yaml")
	check(t, err)
	defer agent.Close()
	cancel()
	reply, err := agent.Run(t.Context(), "Hi")
	check(t, err)
	equal(t, reply.Text, "Hello")
}

func TestExitIsSeenWhileAGrandchildHoldsThePipes(t *testing.T) {
	t.Setenv("HIDDEN", "leaked")
	script := `(while echo chatter; do sleep 0.1; done) & echo "$WORDS$HIDDEN." >&2; exit 3`
	env := minime.WithEnv([]string{"WORDS=last words", "PATH=" + os.Getenv("PATH")})
	_, err := minime.Spawn(t.Context(), []string{"sh", "-c", script}, env)
	fails(t, err, minime.ErrExited, "last words.")
	exit, _ := errors.AsType[*minime.ExitError](err)
	equal(t, exit.Status, 3)
}

func TestMessagesOverTheLimit(t *testing.T) {
	_, err := minime.Spawn(t.Context(), []string{"head", "-c", "70000000", "/dev/zero"})
	fails(t, err, minime.ErrProtocol, "64 MiB")

	agent := start(t, "", `[{text: Hello}]`)
	_, err = agent.Run(t.Context(), strings.Repeat("x", 64<<20))
	fails(t, err, minime.ErrLimit, "64 MiB")
	_, err = agent.Run(t.Context(), "Hi")
	check(t, err)
}

func TestSavedSessions(t *testing.T) {
	agent := start(t, "", `[{text: Hello}]`)
	session := newSession(t, agent)
	_, err := session.Run(t.Context(), "Hi")
	check(t, err)
	_, err = agent.ResumeSession(t.Context(), session.ID())
	fails(t, err, minime.ErrBusy, session.ID())

	saved, err := agent.ListSessions(t.Context())
	check(t, err)
	if len(saved) != 1 || saved[0].ID != session.ID() || saved[0].Dir == "" || saved[0].UpdatedAt.IsZero() {
		t.Errorf("got the sessions %+v", saved)
	}

	check(t, agent.DeleteSession(t.Context(), session.ID()))
	_, err = session.Run(t.Context(), "Hi")
	fails(t, err, minime.ErrClosed, session.ID())
	for range 2 { // The first failure must not leave the id taken.
		_, err = agent.ResumeSession(t.Context(), session.ID())
		fails(t, err, minime.ErrNotFound, "")
	}
}
