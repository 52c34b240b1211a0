package minime

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// SchemaFor returns the JSON Schema of what [json.Unmarshal] can store in a T. Struct tags refine it:
//
//	type Ticket struct {
//		Title    string `json:"title" jsonschema:"One line, for the inbox"` // a description
//		Priority string `json:"priority" enum:"low,high"`                   // the only values
//		Owner    string `json:"owner,omitempty"`                            // optional
//	}
//
// A type that contains itself, a channel or a function has no schema.
func SchemaFor[T any]() (json.RawMessage, error) {
	t := indirect(reflect.TypeFor[T]())
	schema, err := jsonschema.ForType(t, nil)
	if err == nil {
		err = refine(schema, t)
	}
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(schema)
	if string(encoded) == "true" { // The same meaning, in the form that providers take.
		encoded = []byte("{}")
	}
	return encoded, err
}

// refine adds enum tags, and mends the places where a type is not decoded as its structure suggests.
func refine(schema *jsonschema.Schema, t reflect.Type) error {
	isPointer := t.Kind() == reflect.Pointer
	t = indirect(t)
	replace := func(with jsonschema.Schema) {
		if with.Description = schema.Description; isPointer && with.Type != "" {
			with.Type, with.Types = "", []string{"null", with.Type}
		}
		*schema = with
	}
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
		replace(jsonschema.Schema{Type: "string", Format: "date-time"})
	case t == reflect.TypeFor[json.Number]():
		replace(jsonschema.Schema{Type: "number"})
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		replace(jsonschema.Schema{})
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		replace(jsonschema.Schema{Type: "string"})
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		replace(jsonschema.Schema{Type: "string", ContentEncoding: "base64"})
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		if !isPointer { // A model should say [], not null.
			schema.Type, schema.Types = "array", nil
		}
		return refine(schema.Items, t.Elem())
	case t.Kind() == reflect.Map:
		return refine(schema.AdditionalProperties, t.Elem())
	case t.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if err := refineField(schema, field); err != nil {
				return fmt.Errorf("field %s of %v: %w", field.Name, t, err)
			}
		}
	}
	return nil
}

func refineField(parent *jsonschema.Schema, field reflect.StructField) error {
	tag := strings.Split(field.Tag.Get("json"), ",")
	if field.Anonymous && (tag[0] != "" || indirect(field.Type).Kind() != reflect.Struct) {
		return fmt.Errorf("only a struct with no json name can be embedded")
	}
	schema := parent.Properties[cmp.Or(tag[0], field.Name)]
	if schema == nil || field.Anonymous || !field.IsExported() {
		return nil
	}
	if slices.Contains(tag[1:], "string") {
		*schema = jsonschema.Schema{Type: "string", Description: schema.Description}
	} else if err := refine(schema, field.Type); err != nil {
		return err
	}
	if values, ok := field.Tag.Lookup("enum"); ok {
		return restrict(cmp.Or(schema.Items, schema), strings.Split(values, ","))
	}
	return nil
}

func restrict(schema *jsonschema.Schema, values []string) error {
	isString := schema.Type == "string" || slices.Contains(schema.Types, "string")
	schema.Enum = nil
	for _, text := range values {
		var value any = strings.TrimSpace(text)
		if !isString && json.Unmarshal([]byte(text), &value) != nil {
			return fmt.Errorf("%q in its enum tag is not of its type", text)
		}
		schema.Enum = append(schema.Enum, value)
	}
	if slices.Contains(schema.Types, "null") {
		schema.Enum = append(schema.Enum, nil)
	}
	return nil
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
