package minime

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"
	"unicode/utf8"
)

// closeSessionsWithin is how long [Agent.Close] waits for turns to stop and for session_end hooks.
const closeSessionsWithin = 5 * time.Second

// A Transport carries whole JSON-RPC messages to an agent and back. Send and Receive are each
// called from one goroutine at a time, and Close once, from any.
type Transport interface {
	// Send delivers one message.
	Send(message []byte) error
	// Receive waits for the next message, which the caller keeps. An error is final.
	Receive() ([]byte, error)
	// Close ends the agent, makes Send and Receive return, and waits until nothing is left.
	Close() error
}

// An Agent is one agent process, or one connection to an agent. Call [Agent.Close] to free it.
type Agent struct {
	conn         *connection
	remote       bool
	dir          string
	callbacks    callbacks
	onPermission PermissionHandler
	logger       *slog.Logger
	nobodyToAsk  sync.Once
	close        func() error
}

// Start runs mm on an agent file, to which a [Definition] among the options is added. With file
// empty, the definition is the whole agent. ctx bounds the start, and has no effect afterwards.
func Start(ctx context.Context, file string, options ...Option) (*Agent, error) {
	c := configOf(options)
	if err := c.takesOnly("WithBinary", "WithEnv", "WithStderr"); err != nil {
		return nil, err
	}
	command := []string{cmp.Or(c.binary, os.Getenv("MM_BIN"), "mm"), "-acp"}
	if file != "" {
		command = append(command, "-config", file)
	}
	return new(Agent).start(ctx, c, func() (Transport, error) { return startProcess(command, c) })
}

// Spawn runs any ACP agent, such as []string{"goose", "acp"}.
func Spawn(ctx context.Context, command []string, options ...Option) (*Agent, error) {
	c := configOf(options)
	if err := c.takesOnly("WithEnv", "WithStderr"); err != nil {
		return nil, err
	}
	return new(Agent).start(ctx, c, func() (Transport, error) { return startProcess(command, c) })
}

// Open reaches an agent on this machine over the transport that dial returns, which the agent
// then owns. dial gets the environment that [WithEnv] set, or else the program's.
func Open(ctx context.Context, dial func(env []string) (Transport, error), options ...Option) (*Agent, error) {
	c := configOf(options)
	if err := c.takesOnly("WithEnv"); err != nil {
		return nil, err
	}
	if c.env == nil {
		c.env = os.Environ()
	}
	return new(Agent).start(ctx, c, func() (Transport, error) { return dial(c.env) })
}

func (a *Agent) start(ctx context.Context, c *config, dial func() (Transport, error)) (*Agent, error) {
	a.callbacks, a.onPermission, a.logger = callbacks{}, c.onPermission, cmp.Or(c.logger, slog.Default())
	a.close = sync.OnceValue(a.shutDown)

	definition, err := c.definition()
	if err != nil {
		return nil, err
	}
	encoded, err := a.callbacks.encode(definition)
	if err != nil {
		return nil, err
	}
	if a.dir, err = a.locate(c.dir); err != nil {
		return nil, ErrStart.errorf("%w", err)
	}
	if ctx.Err() != nil {
		return nil, ErrStart.errorf("%w", ctx.Err())
	}
	transport, err := dial()
	if err != nil {
		return nil, ErrStart.errorf("%w", err)
	}
	a.conn = newConnection(transport)
	if err := a.conn.initialize(ctx, encoded); err != nil {
		_ = a.conn.close() // The first error is the cause.
		return nil, err
	}
	return a, nil
}

// locate makes a folder absolute and checks it, if it is on this machine.
func (a *Agent) locate(dir string) (string, error) {
	if a.remote {
		return cmp.Or(dir, "/"), nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if !utf8.ValidString(dir) { // JSON would name another folder.
		return "", fmt.Errorf("the path %q is not UTF-8", dir)
	}
	_, err = os.Stat(dir + string(filepath.Separator)) // The separator rules out a file.
	return dir, err
}

// Run performs one turn in a fresh session that isn't saved. Calls may overlap, and share nothing.
// With an error, the reply has what came before it.
func (a *Agent) Run(ctx context.Context, prompt string, options ...TurnOption) (Reply, error) {
	return a.begin(newTurn(ctx, a.conn, false), prompt, options).Wait()
}

// Stream begins the same as [Agent.Run], and returns at once with the turn.
func (a *Agent) Stream(ctx context.Context, prompt string, options ...TurnOption) *Turn {
	return a.begin(newTurn(ctx, a.conn, true), prompt, options)
}

// begin plays a turn in a session that lasts only as long as it does.
func (a *Agent) begin(t *Turn, prompt string, options []TurnOption) *Turn {
	if err := t.request.prepare(prompt, options, a.conn.offer); err != nil {
		t.finish(response{}, err)
		return t
	}
	go func() {
		s, err := a.open(t.ctx, opening{method: "session/new", save: new(false)}, nil)
		switch {
		case err == nil:
			s.enqueue(t)
			<-t.done
			s.closeOrWarn()
		case t.ctx.Err() != nil:
			t.finish(response{StopReason: Cancelled}, nil)
		default:
			t.finish(response{}, err)
		}
	}()
	return t
}

// Close cancels running turns, closes the sessions and waits for the agent to end. It cancels the
// contexts of running callbacks but doesn't wait for them, so that a callback can call it.
func (a *Agent) Close() error { return a.close() }

func (a *Agent) shutDown() error {
	var sessions sync.WaitGroup
	for _, s := range a.conn.stopOpening() {
		sessions.Go(s.closeOrWarn)
	}
	// Ending the connection also ends the wait for a session that won't close.
	impatience := time.AfterFunc(closeSessionsWithin, func() { _ = a.conn.close() })
	defer impatience.Stop()
	sessions.Wait()
	return a.conn.close()
}
