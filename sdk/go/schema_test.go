package minime_test

import (
	"encoding/json"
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
	check(t, json.Unmarshal(schema, &gotValue))
	check(t, json.Unmarshal([]byte(want), &wantValue))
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
}

func TestTypesWithNoSchema(t *testing.T) {
	type tree struct{ Children []tree }
	type Named struct{ A int }
	type embedding struct {
		Named `json:"named"`
	}
	type badEnum struct {
		Count int `enum:"few"`
	}
	for saying, schemaOf := range map[string]func() (json.RawMessage, error){
		"cycle":       minime.SchemaFor[tree],
		"field Named": minime.SchemaFor[embedding],
		`"few"`:       minime.SchemaFor[badEnum],
	} {
		if _, err := schemaOf(); err == nil {
			t.Errorf("got no error, want one about %s", saying)
		} else {
			contains(t, err.Error(), saying)
		}
	}
}
