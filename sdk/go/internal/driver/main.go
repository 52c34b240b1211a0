// Driver performs a plan of the conformance suite with the public API. conformance/README.md
// defines the steps. It also fails if a goroutine outlives the plan.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"example.com/minime"
	"go.uber.org/goleak"
)

// start is replaced in a build with the tag "inprocess".
var start = minime.Start

type step struct {
	ID                       int
	Do, Session, How, Prompt string
	File, URL, Token, MM     string
	Command                  json.RawMessage // A list for start, a string for sh.
	Images, Files            []string
	Output                   json.RawMessage
	Timeout                  float64
	Traceparent, On          string
	Leave, Record            bool
	Steps                    []step
	Branches                 [][]step
	setup
}

// A prompter is an agent or a session.
type prompter interface {
	Run(context.Context, string, ...minime.TurnOption) (minime.Reply, error)
	Stream(context.Context, string, ...minime.TurnOption) *minime.Turn
	Close() error
}

var (
	agent    atomic.Pointer[minime.Agent]
	turn     atomic.Pointer[minime.Turn]
	sessions sync.Map // By name.
)

func main() {
	data, err := os.ReadFile(os.Args[1])
	check(err)
	var plan []step
	check(json.Unmarshal(data, &plan))
	performAll(context.Background(), plan)

	// A callback may still be at work on its last step.
	for deadline := time.Now().Add(20 * time.Second); ; {
		if err = goleak.Find(); err == nil || time.Now().After(deadline) {
			break
		}
	}
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func performAll(ctx context.Context, steps []step) {
	for _, s := range steps {
		seen, err := s.perform(ctx)
		if err != nil {
			seen = line{"error": describeError(err)}
		}
		emit(s.ID, seen)
	}
}

func (s step) perform(ctx context.Context) (line, error) {
	switch s.Do {
	case "start":
		return nil, s.start(ctx)
	case "open":
		return s.open(ctx)
	case "run", "stream":
		return s.prompt(ctx)
	case "cancel":
		turn.Load().Cancel()
	case "steer":
		injected, err := s.session().Steer(ctx, s.Prompt)
		return line{"injected": injected}, err
	case "list":
		saved, err := agent.Load().ListSessions(ctx)
		return line{"sessions": each(saved, func(s minime.SavedSession) any { return s.ID })}, err
	case "delete":
		return nil, agent.Load().DeleteSession(ctx, s.sessionID())
	case "close":
		return nil, s.target().Close()
	case "parallel":
		var branches sync.WaitGroup
		for _, branch := range s.Branches {
			branches.Go(func() { performAll(ctx, branch) })
		}
		branches.Wait()
	case "sh":
		return s.shell()
	case "exit":
		os.Exit(0)
	default:
		return nil, fmt.Errorf("unknown step %q", s.Do)
	}
	return nil, nil
}

func (s step) session() *minime.Session {
	found, _ := sessions.Load(s.Session)
	session, _ := found.(*minime.Session)
	return session
}

func (s step) sessionID() string {
	if session := s.session(); session != nil {
		return session.ID()
	}
	return s.Session
}

func (s step) target() prompter {
	if s.Session == "" {
		return agent.Load()
	}
	return s.session()
}

func (s step) start(ctx context.Context) (err error) {
	var options []minime.Option
	for _, option := range s.options() {
		options = append(options, option)
	}
	var started *minime.Agent
	switch {
	case s.Command != nil:
		var command []string
		check(json.Unmarshal(s.Command, &command))
		started, err = minime.Spawn(ctx, command, options...)
	case s.URL != "":
		started, err = minime.Connect(ctx, s.URL, s.Token, options...)
	default:
		started, err = start(ctx, s.File, append(options, minime.WithBinary(s.MM))...)
	}
	if err == nil {
		agent.Store(started)
	}
	return err
}

func (s step) open(ctx context.Context) (_ line, err error) {
	var session *minime.Session
	switch s.How {
	case "resume":
		session, err = agent.Load().ResumeSession(ctx, s.sessionID(), s.options()...)
	case "load":
		session, err = agent.Load().LoadSession(ctx, s.sessionID(), s.options()...)
	default:
		session, err = agent.Load().NewSession(ctx, s.options()...)
	}
	if err != nil {
		return nil, err
	}
	sessions.Store(s.Session, session)
	return line{"sessionId": session.ID(), "history": session.History()}, nil
}

func (s step) prompt(ctx context.Context) (line, error) {
	options := []minime.TurnOption{minime.Traceparent(s.Traceparent)}
	for _, path := range s.Images {
		options = append(options, minime.Image(path))
	}
	for _, path := range s.Files {
		options = append(options, minime.File(path))
	}
	var output any
	if s.Output != nil {
		options = append(options, minime.OutputSchema(s.Output, &output))
	}
	turnCtx := ctx
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		turnCtx, cancel = context.WithTimeout(ctx, seconds(s.Timeout))
		defer cancel()
	}
	if s.Do == "run" {
		reply, err := s.target().Run(turnCtx, s.Prompt, options...)
		return line{"reply": describeReply(reply, output)}, err
	}

	t := s.target().Stream(turnCtx, s.Prompt, options...)
	turn.Store(t)
	events, left, err := s.follow(ctx, t)
	if left || err != nil {
		return line{"events": events}, err
	}
	reply, err := t.Wait()
	return line{"events": events, "reply": describeReply(reply, output)}, err
}

func (s step) follow(ctx context.Context, t *minime.Turn) (events []line, left bool, err error) {
	if s.On == "start" {
		performAll(ctx, s.Steps)
	}
	for event, err := range t.Events() {
		if err != nil {
			return nil, false, err
		}
		seen := describeEvent(event)
		if s.Record {
			events = append(events, seen)
		}
		if seen["type"] == s.On {
			s.On = ""
			performAll(ctx, s.Steps)
			if s.Leave {
				return events, true, nil
			}
		}
	}
	return events, false, nil
}

func (s step) shell() (line, error) {
	var command string
	check(json.Unmarshal(s.Command, &command))
	err := exec.Command("sh", "-c", command).Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return line{"status": exit.ExitCode()}, nil
	}
	return line{"status": 0}, err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
