package minime

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Unmarshal is [json.Unmarshal], except that a number in an any is a [json.Number]: a float64 would
// round integers beyond 2^53. The arguments of a [Func] and typed answers are decoded so.
func Unmarshal(data []byte, into any) error {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil { // A decoder overlooks what follows a value.
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// checkUnrounded fails if an integer of before is in after only as a float64 would hold it.
func checkUnrounded(before, after json.RawMessage) error {
	given, kept := hugeIntegers(before), hugeIntegers(after)
	for exact, rounded := range given {
		if _, isKept := kept[exact]; isKept {
			continue
		}
		// A float64 prints with its shortest digits.
		form := strconv.FormatFloat(rounded, 'f', -1, 64)
		_, wasGiven := given[form]
		if _, appears := kept[form]; appears && !wasGiven {
			return fmt.Errorf("%s was rounded to %s; decode with minime.Unmarshal", exact, form)
		}
	}
	return nil
}

// hugeIntegers maps the integers that a float64 may not hold to the nearest that it does.
func hugeIntegers(data json.RawMessage) map[string]float64 {
	found := map[string]float64{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if number, ok := token.(json.Number); ok && !strings.ContainsAny(number.String(), ".eE") {
			if nearest, err := number.Float64(); err == nil && math.Abs(nearest) >= 1<<53 {
				found[number.String()] = nearest
			}
		}
	}
	return found
}
