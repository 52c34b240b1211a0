package minime

import (
	"context"
	"encoding/json"
	"fmt"
)

// A Tool is a [BuiltIn], a [Command] or a [Function].
type Tool interface {
	bind(callbacks) (Tool, error)
}

// A BuiltIn is a tool that comes with mm.
type BuiltIn string

// The built-in tools.
const (
	ReadFile  BuiltIn = "read_file"
	WriteFile BuiltIn = "write_file"
	EditFile  BuiltIn = "edit_file"
	ListFiles BuiltIn = "list_files"
	Search    BuiltIn = "search"
	Shell     BuiltIn = "shell"
)

// A Command is a shell command as a tool.
type Command struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Parameters  any    `json:"parameters,omitempty"` // Marshals as the JSON Schema of an object.
	Run         string `json:"run"`                  // Gets ARG_* variables, and JSON on stdin.
}

// A Function is a function of this program as a tool. [Func] makes one from a typed function.
type Function struct {
	Name        string
	Description string
	Parameters  any  // Marshals as the JSON Schema of an object.
	SkipConfirm bool // Don't ask the permission handler, unless a rule or hook says to.

	// Call returns a value that marshals as JSON. The model reads an error's message, or a panic's.
	// Calls can overlap. ctx has the values of the turn's context, [SessionID] and [CallID], and
	// ends when the result is no longer wanted.
	Call func(ctx context.Context, arguments json.RawMessage) (any, error)
}

// Func makes a tool of fn, as [Function.Call] describes. Args is a struct, and [SchemaFor] gives its
// schema, unless you then set Parameters.
func Func[Args, Result any](name, description string, fn func(context.Context, Args) (Result, error)) Function {
	call := func(ctx context.Context, arguments json.RawMessage) (any, error) {
		var args Args
		if err := Unmarshal(arguments, &args); err != nil {
			return nil, fmt.Errorf("bad arguments: %w", err)
		}
		result, err := fn(ctx, args)
		return &result, err // By value, a big.Int's MarshalJSON would be out of reach, and it would be {}.
	}
	f := Function{Name: name, Description: description, Call: call}
	if schema, err := SchemaFor[Args](); err != nil {
		f.Parameters = noSchema{err}
	} else {
		f.Parameters = schema
	}
	return f
}

// noSchema stands for parameters that could not be derived.
type noSchema struct{ cause error }

// A boundFunction is a [Function] on the wire.
type boundFunction struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Parameters  any    `json:"parameters,omitempty"`
	Function    string `json:"function"`
	Confirm     bool   `json:"confirm"`
}

func (b BuiltIn) bind(callbacks) (Tool, error)       { return b, nil }
func (c Command) bind(callbacks) (Tool, error)       { return c, nil }
func (f boundFunction) bind(callbacks) (Tool, error) { return f, nil }

func (f Function) bind(c callbacks) (Tool, error) {
	if missing, ok := f.Parameters.(noSchema); ok {
		return nil, fmt.Errorf("the arguments of function %s: %w", f.Name, missing.cause)
	}
	if f.Call == nil {
		return nil, fmt.Errorf("function %s has no Call", f.Name)
	}
	id := c.add(func(ctx context.Context, request agentRequest) (any, error) {
		value, err := f.Call(ctx, request.Arguments)
		return object{"value": value}, err
	})
	return boundFunction{f.Name, f.Description, f.Parameters, id, !f.SkipConfirm}, nil
}
