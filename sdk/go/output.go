package minime

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
)

// Output asks for a typed answer, with the schema of T as [SchemaFor] gives it. Run, or a turn's
// Wait, stores the answer in *into. If there is none, even for a cancel, the turn fails with
// [ErrOutput] and *into is untouched.
func Output[T any](into *T) TurnOption {
	schema, err := SchemaFor[T]()
	return outputOption(schema, err, into)
}

// OutputSchema is [Output] with a JSON Schema of your own: any value that marshals as one.
func OutputSchema[T any](schema any, into *T) TurnOption {
	encoded, err := json.Marshal(schema)
	return outputOption(encoded, err, into)
}

// An output is a typed answer that was asked for.
type output struct {
	schema json.RawMessage
	store  func(json.RawMessage) error
	err    error
}

func outputOption[T any](schema json.RawMessage, err error, into *T) TurnOption {
	if into == nil {
		err = errors.New("its destination is a nil pointer")
	} else if string(schema) == "null" {
		err = errors.New("its schema is nil")
	}
	store := func(answer json.RawMessage) error {
		var value T
		if err := Unmarshal(answer, &value); err != nil {
			return ErrOutput.errorf("the typed answer doesn't fit %v: %w", reflect.TypeFor[T](), err)
		}
		*into = value
		return nil
	}
	return turnOption(func(r *request) { r.output = &output{schema, store, err} })
}

// decode does nothing if no typed answer was asked for.
func (o *output) decode(reply Reply, interrupted error) error {
	switch {
	case o == nil:
		return nil
	case reply.Output != nil:
		return o.store(reply.Output)
	case interrupted != nil:
		return ErrOutput.errorf("the turn stopped with no typed answer: %w", interrupted)
	default:
		return ErrOutput.errorf("the turn stopped with no typed answer: %s", cmp.Or(reply.Reason, string(reply.StopReason)))
	}
}
