package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A field is one that encoding/json may fill, under the name that it has there.
type field struct {
	reflect.StructField
	name    string
	options []string
	depth   int // How many embedded structs it is in.
	tagged  bool
}

// fieldsOf follows encoding/json, whose rules go by JSON names, and so aren't those of [reflect.VisibleFields].
func fieldsOf(t reflect.Type) ([]field, error) {
	all, err := flatten(t, nil)
	var kept []field
	for i, f := range all {
		if !slices.ContainsFunc(all[:i], f.hiddenBy) && !slices.ContainsFunc(all[i+1:], f.hiddenBy) {
			kept = append(kept, f)
		}
	}
	return kept, err
}

// hiddenBy prefers the shallower field, then the tagged one. Equals hide each other.
func (f field) hiddenBy(other field) bool {
	return other.name == f.name && (other.depth < f.depth || other.depth == f.depth && (other.tagged || !f.tagged))
}

// flatten lists the fields of t, which is embedded in outer, with those of embedded structs in place.
func flatten(t reflect.Type, outer []reflect.Type) (fields []field, err error) {
	if slices.Contains(outer, t) {
		return nil, nil
	}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		embedsStruct := f.Anonymous && indirect(f.Type).Kind() == reflect.Struct
		switch {
		case tag == "-", !f.IsExported() && !embedsStruct:
		case !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf("encoding/json cannot fill the embedded %v, which is not exported", f.Type)
		case embedsStruct && name == "":
			promoted, err := flatten(indirect(f.Type), append(outer, t))
			if err != nil {
				return nil, err
			}
			fields = append(fields, promoted...)
		default:
			fields = append(fields, field{f, cmp.Or(name, f.Name), strings.Split(options, ","), len(outer), name != ""})
		}
	}
	return fields, nil
}

func (f field) isOptional() bool {
	return slices.Contains(f.options, "omitempty") || slices.Contains(f.options, "omitzero")
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
