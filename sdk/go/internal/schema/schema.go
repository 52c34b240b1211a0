// Package schema describes, as JSON Schema, what encoding/json can store in a type.
package schema

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// For returns the schema of t.
func For(t reflect.Type) (json.RawMessage, error) {
	s, err := describe(indirect(t), nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(s)
}

type schema struct {
	Type            kind               `json:"type,omitzero"`
	Description     string             `json:"description,omitzero"`
	Format          string             `json:"format,omitzero"`
	ContentEncoding string             `json:"contentEncoding,omitzero"`
	Enum            []json.RawMessage  `json:"enum,omitzero"`
	Minimum         *int64             `json:"minimum,omitzero"`
	Maximum         *int64             `json:"maximum,omitzero"`
	Items           *schema            `json:"items,omitzero"`
	MinItems        *int               `json:"minItems,omitzero"`
	MaxItems        *int               `json:"maxItems,omitzero"`
	Properties      properties         `json:"properties,omitzero"`
	Required        []string           `json:"required,omitzero"`
	Patterns        map[string]*schema `json:"patternProperties,omitzero"`
	Additional      any                `json:"additionalProperties,omitzero"`

	element *schema // Of an array or a map.
}

// A kind is a JSON type. The zero value is any.
type kind struct {
	name     string
	nullable bool
}

func (k kind) MarshalJSON() ([]byte, error) {
	if k.nullable {
		return json.Marshal([]string{"null", k.name})
	}
	return json.Marshal(k.name)
}

type property struct {
	name   string
	schema *schema
}

// properties keep the order of the fields, since a model writes them in that order.
type properties []property

func (p properties) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(p))
	for i, one := range p {
		object, err := json.Marshal(map[string]*schema{one.name: one.schema})
		if err != nil {
			return nil, err
		}
		members[i] = object[1 : len(object)-1]
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// describe returns the schema of t, which is part of the types in outer.
func describe(t reflect.Type, outer []reflect.Type) (*schema, error) {
	if slices.Contains(outer, t) {
		return nil, fmt.Errorf("%v contains itself, so it needs a schema of your own", t)
	}
	outer = append(outer, t)

	switch k := t.Kind(); {
	case k == reflect.Pointer:
		s, err := describe(t.Elem(), outer)
		if err == nil {
			s.Type.nullable = s.Type.name != ""
		}
		return s, err
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: kind{name: "string"}, Format: "date-time"}, nil
	case t == reflect.TypeFor[time.Duration]():
		return &schema{Type: kind{name: "integer"}, Description: "In nanoseconds."}, nil
	case is[json.Unmarshaler](t), k == reflect.Interface && t.NumMethod() == 0:
		return &schema{}, nil
	case t == reflect.TypeFor[json.Number](), !is[encoding.TextUnmarshaler](t) && reflect.Zero(t).CanFloat():
		return &schema{Type: kind{name: "number"}}, nil
	case is[encoding.TextUnmarshaler](t), k == reflect.String:
		return &schema{Type: kind{name: "string"}}, nil
	case k == reflect.Bool:
		return &schema{Type: kind{name: "boolean"}}, nil
	case isInteger(t):
		return describeInteger(t), nil
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !decodesItself(t.Elem()):
		return &schema{Type: kind{name: "string"}, ContentEncoding: "base64"}, nil
	case k == reflect.Slice, k == reflect.Array:
		return describeArray(t, outer)
	case k == reflect.Map:
		return describeMap(t, outer)
	case k == reflect.Struct:
		return describeStruct(t, outer)
	}
	return nil, fmt.Errorf("JSON cannot be stored in a %v", t)
}

func is[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func decodesItself(t reflect.Type) bool {
	return is[json.Unmarshaler](t) || is[encoding.TextUnmarshaler](t)
}

func isInteger(t reflect.Type) bool { return reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint() }

// describeInteger leaves out the bounds of 64 bits, which some providers would round.
func describeInteger(t reflect.Type) *schema {
	s := &schema{Type: kind{name: "integer"}}
	bits := t.Bits()
	if reflect.Zero(t).CanUint() {
		s.Minimum = new(int64(0))
	} else if t.Bits() < 64 {
		bits--
		s.Minimum = new(int64(-1) << bits)
	}
	if t.Bits() < 64 {
		s.Maximum = new(int64(1)<<bits - 1)
	}
	return s
}

func describeArray(t reflect.Type, outer []reflect.Type) (*schema, error) {
	items, err := describe(t.Elem(), outer)
	s := &schema{Type: kind{name: "array"}, Items: items, element: items}
	if t.Kind() == reflect.Array {
		s.MinItems, s.MaxItems = new(t.Len()), new(t.Len())
	}
	return s, err
}

func describeMap(t reflect.Type, outer []reflect.Type) (*schema, error) {
	values, err := describe(t.Elem(), outer)
	s := &schema{Type: kind{name: "object"}, element: values}
	switch key := t.Key(); {
	case key.Kind() == reflect.String, is[encoding.TextUnmarshaler](key):
		s.Additional = values
	case isInteger(key):
		s.Patterns, s.Additional = map[string]*schema{"^-?[0-9]+$": values}, false
	default:
		return nil, fmt.Errorf("a JSON key cannot be stored in a %v", key)
	}
	return s, err
}

func describeStruct(t reflect.Type, outer []reflect.Type) (*schema, error) {
	fields, err := fieldsOf(t)
	if err != nil {
		return nil, err
	}
	s := &schema{Type: kind{name: "object"}, Properties: properties{}, Additional: false}
	for _, f := range fields {
		described, err := describeField(f, outer)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		s.Properties = append(s.Properties, property{f.name, described})
		if !f.isOptional() {
			s.Required = append(s.Required, f.name)
		}
	}
	return s, nil
}

func describeField(f field, outer []reflect.Type) (*schema, error) {
	s, err := describe(f.Type, outer)
	if err != nil {
		return nil, err
	}
	if slices.Contains(f.options, "string") && slices.Contains([]string{"boolean", "integer", "number"}, s.Type.name) {
		s = &schema{Type: kind{"string", s.Type.nullable}, Description: s.Description}
	}
	s.Description = strings.TrimSpace(f.Tag.Get("jsonschema") + " " + s.Description)
	if values, ok := f.Tag.Lookup("enum"); ok {
		err = s.restrict(f.Type, values)
	}
	return s, err
}

// restrict applies an enum tag to s, the schema of t, or to its elements.
func (s *schema) restrict(t reflect.Type, values string) error {
	if s.element != nil {
		return s.element.restrict(indirect(t).Elem(), values)
	}
	fits := func(value []byte) bool { return json.Unmarshal(value, reflect.New(t).Interface()) == nil }
	for text := range strings.SplitSeq(values, ",") {
		text = strings.TrimSpace(text)
		quoted, _ := json.Marshal(text) // A string always encodes.
		switch {
		case s.Type.name != "string" && fits([]byte(text)):
			s.Enum = append(s.Enum, json.RawMessage(text))
		case s.Type.name == "string" || fits(quoted):
			s.Enum = append(s.Enum, quoted)
		default:
			return fmt.Errorf("%q in its enum tag is not of its type", text)
		}
	}
	if t.Kind() == reflect.Pointer {
		s.Enum = append(s.Enum, json.RawMessage("null"))
	}
	return nil
}
