package minime_test

import (
	"encoding/json"
	"log/slog"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"example.com/minime"
)

func hasSchema[T any](t *testing.T, want string) {
	t.Helper()
	schema, err := minime.SchemaFor[T]()
	check(t, err)
	var gotValue, wantValue any
	check(t, minime.Unmarshal(schema, &gotValue))
	check(t, minime.Unmarshal([]byte(want), &wantValue))
	if !reflect.DeepEqual(gotValue, wantValue) {
		t.Errorf("%v has the schema %s, want %s", reflect.TypeFor[T](), schema, want)
	}
}

func TestSchemaFromTags(t *testing.T) {
	type common struct {
		Title string `json:"title" jsonschema:"One line"`
	}
	type ticket struct {
		common
		Labels  []string   `json:"labels" enum:"bug, docs"`
		Stars   *int       `json:"stars,omitempty" enum:"1,2"`
		Number  int64      `json:"number,string"`
		Due     *time.Time `json:"due,omitzero" jsonschema:"When"`
		Skipped string     `json:"-"`
	}
	hasSchema[*ticket](t, `{
		"type": "object", "additionalProperties": false, "required": ["title", "labels", "number"],
		"properties": {
			"title": {"type": "string", "description": "One line"},
			"labels": {"type": "array", "items": {"type": "string", "enum": ["bug", "docs"]}},
			"stars": {"type": ["null", "integer"], "enum": [1, 2, null]},
			"number": {"type": "string"},
			"due": {"type": ["null", "string"], "format": "date-time", "description": "When"}
		}
	}`)
}

func TestSchemaFollowsHowATypeIsDecoded(t *testing.T) {
	hasSchema[any](t, `{}`)
	hasSchema[json.RawMessage](t, `{}`)
	hasSchema[json.Number](t, `{"type": "number"}`)
	hasSchema[[]byte](t, `{"type": "string", "contentEncoding": "base64"}`)
	hasSchema[map[string]netip.Addr](t, `{"type": "object", "additionalProperties": {"type": "string"}}`)
	hasSchema[map[int]any](t, `{"type": "object", "patternProperties": {"^-?[0-9]+$": {}}, "additionalProperties": false}`)
	hasSchema[[2]int8](t, `{
		"type": "array", "minItems": 2, "maxItems": 2, "items": {"type": "integer", "minimum": -128, "maximum": 127}
	}`)
	hasSchema[uint32](t, `{"type": "integer", "minimum": 0, "maximum": 4294967295}`)
	hasSchema[uint64](t, `{"type": "integer", "minimum": 0}`)
}

func TestSchemaOfEmbeddedStructs(t *testing.T) {
	type User struct {
		ID    string `json:"user"`
		Label string `json:"label"`
		Twice string
	}
	type Team struct {
		ID    string `json:"team"`
		Twice string
	}
	type Meta struct{}
	type Cache struct{ Hits int }
	type member struct {
		User
		*Team
		Meta  `json:"meta"`
		Cache `json:"-"`
		Shown bool `json:"label,omitempty"`
	}
	schema, err := minime.SchemaFor[member]()
	check(t, err)
	equal(t, string(schema), `{"type":"object","properties":{"user":{"type":"string"},"team":{"type":"string"},`+
		`"meta":{"type":"object","properties":{},"additionalProperties":false},"label":{"type":"boolean"}},`+
		`"required":["user","team","meta"],"additionalProperties":false}`)
}

func TestTagsOnOddTypes(t *testing.T) {
	type job struct {
		Level  slog.Level       `json:",omitzero" enum:"INFO,WARN"`
		Shards map[string][]int `json:",omitzero" enum:"9007199254740993"`
		Parent *int64           `json:",omitzero,string"`
		Wait   time.Duration    `json:",omitzero" jsonschema:"0=none."`
	}
	hasSchema[job](t, `{
		"type": "object", "additionalProperties": false,
		"properties": {
			"Level": {"enum": ["INFO", "WARN"]},
			"Shards": {
				"type": "object",
				"additionalProperties": {"type": "array", "items": {"type": "integer", "enum": [9007199254740993]}}
			},
			"Parent": {"type": ["null", "string"]},
			"Wait": {"type": "integer", "description": "0=none. In nanoseconds."}
		}
	}`)
}

func TestTypesWithNoSchema(t *testing.T) {
	type tree struct{ Children []tree }
	type hidden struct{ A int }
	type badEnum struct {
		Count int `enum:"true"`
	}
	for saying, schemaOf := range map[string]func() (json.RawMessage, error){
		"tree contains itself": minime.SchemaFor[tree],
		"not exported":         minime.SchemaFor[struct{ *hidden }],
		"field Cause":          minime.SchemaFor[struct{ Cause error }],
		"key":                  minime.SchemaFor[map[bool]int],
		`"true"`:               minime.SchemaFor[badEnum],
	} {
		if _, err := schemaOf(); err == nil {
			t.Errorf("got no error, want one about %s", saying)
		} else {
			contains(t, err.Error(), saying)
		}
	}
}
