package minime

import (
	"encoding/json"
	"reflect"

	"example.com/minime/internal/schema"
)

// SchemaFor returns the JSON Schema of what [json.Unmarshal] can store in a T. Struct tags refine it:
//
//	type Ticket struct {
//		Title    string `json:"title" jsonschema:"One line, for the inbox"` // a description
//		Priority string `json:"priority" enum:"low,high"`                   // the only values
//		Owner    string `json:"owner,omitempty"`                            // optional
//	}
//
// A type with its own UnmarshalJSON takes any value, so describe it in a tag. A type that contains
// itself, a channel or a function has no schema.
func SchemaFor[T any]() (json.RawMessage, error) { return schema.For(reflect.TypeFor[T]()) }
