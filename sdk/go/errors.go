package minime

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"example.com/minime/internal/jsonrpc"
)

// A Kind classifies an error. Test for one with [errors.Is], or get it with [errors.As].
type Kind string

// The kinds of error. A newer mm may report others.
const (
	ErrStart        Kind = "start"         // The program, the folder or the server isn't there.
	ErrConfig       Kind = "config"        // The agent's file, definition or options are wrong.
	ErrExited       Kind = "exited"        // The agent or the connection ended; see [ExitError].
	ErrModel        Kind = "model"         // The model failed; see [ModelError].
	ErrOutput       Kind = "output"        // A typed answer was asked for, and there is none.
	ErrProtocol     Kind = "protocol"      // The agent broke the protocol, or gave an error of no kind.
	ErrUnsupported  Kind = "unsupported"   // The agent doesn't offer what the call needs.
	ErrClosed       Kind = "closed"        // The program has closed the agent or the session.
	ErrReentrant    Kind = "reentrant"     // A callback prompted its own session.
	ErrOverflow     Kind = "overflow"      // 64 MiB of a turn's events were unread.
	ErrNotFound     Kind = "not_found"     // There is no such session.
	ErrBusy         Kind = "busy"          // The session is already open, here or elsewhere.
	ErrStore        Kind = "store"         // The session could not be saved or read.
	ErrMCP          Kind = "mcp"           // An MCP server failed to start.
	ErrForbidden    Kind = "forbidden"     // A remote mm doesn't grant this.
	ErrShuttingDown Kind = "shutting_down" // A remote mm is stopping: connect again and resume.
	ErrLimit        Kind = "limit"         // A stated limit was passed.
	ErrRequest      Kind = "request"       // An argument is wrong, such as a folder or an attachment.
)

func (k Kind) Error() string { return "minime: " + string(k) }

// An ExitError says that the agent ended, or the connection to it did. Every later call fails
// with it too. Its kind is [ErrExited].
type ExitError struct {
	Status int    // The exit code; -1 after a signal, or where there is no process.
	Stderr string // The last 8 KiB of the process's stderr.
	Err    error  // How it ended.
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("minime: the agent ended: %v", e.Err)
	if stderr := strings.TrimSpace(e.Stderr); stderr != "" {
		message += "; its stderr ends:\n" + stderr
	}
	return message
}

func (e *ExitError) Unwrap() []error { return []error{ErrExited, e.Err} }

// A ModelError says that the model failed. Its kind is [ErrModel].
type ModelError struct {
	Message string // Has the provider's words.
	Cause   string // Such as "auth", "rate_limit", "connection" or "context_overflow".
	Status  int    // The HTTP status, or 0 if no server answered.
}

func (e *ModelError) Error() string { return "minime: " + e.Message }

func (e *ModelError) Unwrap() error { return ErrModel }

// A TurnError wraps the error of a turn whose cost is known.
type TurnError struct {
	Usage Usage // What the turn had spent, as in [Reply.Usage].
	Err   error
}

func (e *TurnError) Error() string { return e.Err.Error() }

func (e *TurnError) Unwrap() error { return e.Err }

// kindError gives any other error a kind.
type kindError struct {
	kind Kind
	err  error
}

func (e *kindError) Error() string { return "minime: " + e.err.Error() }

func (e *kindError) Unwrap() []error { return []error{e.kind, e.err} }

func (k Kind) errorf(format string, args ...any) error {
	return &kindError{k, fmt.Errorf(format, args...)}
}

var (
	errAgentClosed = ErrClosed.errorf("the agent is closed")
	errOversized   = ErrProtocol.errorf("the agent sent a message over the limit of 64 MiB")
)

// classify gives a kind to the failure of a request.
func classify(err error) error {
	if _, hasKind := errors.AsType[Kind](err); hasKind || err == nil {
		return err
	}
	if errors.Is(err, jsonrpc.ErrTooLarge) {
		return ErrLimit.errorf("%w", err)
	}
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok {
		return ErrRequest.errorf("%w", err)
	}

	details := detailsOf(answer)
	message := cmp.Or(answer.Message, "the agent answered with an error")
	switch {
	case details.Kind == ErrModel:
		return &ModelError{Message: message, Cause: details.Cause, Status: details.Status}
	case details.Kind != "":
		return details.Kind.errorf("%s", message)
	case answer.Data != nil: // Other agents keep the cause here, behind "Internal error".
		return ErrProtocol.errorf("%s (code %d): %s", message, answer.Code, answer.Data)
	default:
		return ErrProtocol.errorf("%s (code %d)", message, answer.Code)
	}
}

// errorDetails are what mm adds to an error, for programs.
type errorDetails struct {
	Kind   Kind
	Cause  string
	Status int
	Usage  *Usage
}

func detailsOf(answer *jsonrpc.Error) errorDetails {
	var data struct{ MM errorDetails }
	jsonrpc.Decode(answer.Data, &data)
	return data.MM
}
