package minime

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"example.com/minime/internal/testagent"
	"github.com/google/jsonschema-go/jsonschema"
)

// full returns a T with every field set that reflection can set, so that a new one is noticed.
func full[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func fill(v reflect.Value) {
	switch t := v.Type(); {
	case !v.CanSet():
	case t == reflect.TypeFor[API]():
		v.SetString(string(ChatAPI))
	case t.Kind() == reflect.String:
		v.SetString("x")
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanFloat():
		v.SetFloat(0.5)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		fill(v.Index(0))
	case t.Kind() == reflect.Map:
		item := reflect.New(t.Elem()).Elem()
		fill(item)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(reflect.ValueOf("x"), item)
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			fill(v.Field(i))
		}
	}
}

func TestDefinitionMatchesTheSchemaOfMM(t *testing.T) {
	var schema jsonschema.Schema
	printed := testagent.Output(t, exec.Command(cmp.Or(os.Getenv("MM_BIN"), "mm"), "-schema"))
	must(t, json.Unmarshal([]byte(printed), &schema))

	command := full[Command]()
	command.Parameters = object{"type": "object"}
	d := full[Definition]()
	d.Tools = []Tool{command, Func("f", "x", func(context.Context, struct{}) (int, error) { return 0, nil }), Shell}
	d.Agents = map[string]CalledAgent{"x": AgentFile("x.yaml"), "y": Definition{Name: "y"}}
	d.Hooks.Stop[0].Func = func(context.Context, HookInput) (HookOutput, error) { return HookOutput{}, nil }
	encoded, err := callbacks{}.encode(d)
	must(t, err)
	if d.Hooks.Stop[0].id != "" {
		t.Error("encoding changed the caller's definition")
	}

	var sent object
	must(t, json.Unmarshal(encoded, &sent))
	resolved, err := schema.Resolve(nil)
	must(t, err)
	must(t, resolved.Validate(sent))

	// What is sent is valid; the rest shows that all of the schema can be sent.
	keys := func(values ...any) (all []string) {
		for _, value := range values {
			all = slices.AppendSeq(all, maps.Keys(value.(object)))
		}
		return all
	}
	known := map[string][]string{
		"Agent":       keys(sent),
		"Model":       keys(sent["model"]),
		"Tool":        keys(sent["tools"].([]any)[:2]...),
		"McpServer":   keys(sent["mcp"].(object)["x"]),
		"Permissions": keys(sent["permissions"]),
		"Hooks":       keys(sent["hooks"]),
		"Hook":        keys(sent["hooks"].(object)["stop"].([]any)...),
		"Sandbox":     keys(sent["sandbox"]),
		"Limits":      keys(sent["limits"]),
		"Api":         names(ChatAPI, AnthropicAPI, ResponsesAPI),
		"BuiltIn":     names(ReadFile, WriteFile, EditFile, ListFiles, Search, Shell),
	}
	parts := maps.Clone(schema.Defs)
	parts["Agent"] = &schema
	for name, part := range parts {
		want := slices.Collect(maps.Keys(part.Properties))
		for _, value := range part.Enum {
			want = append(want, value.(string))
		}
		slices.Sort(want)
		if got := slices.Compact(slices.Sorted(slices.Values(known[name]))); !slices.Equal(got, want) {
			t.Errorf("%s has %v here, and %v in mm -schema", name, got, want)
		}
	}
}

func names[T ~string](values ...T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
