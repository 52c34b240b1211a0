package minime_test

import (
	"context"
	"encoding/json"
	"math/big"
	"testing"

	"example.com/minime"
)

// No float64 holds these integers.
const (
	huge     = `{"high":18446744073709551615,"id":9007199254740993,"low":-9223372036854775807}`
	callHuge = `[{calls: [{name: act, arguments: '` + huge + `'}]}, {echo: input}]`
)

var mirror = minime.WithTools(minime.Func("act", "Mirrors.", func(_ context.Context, args map[string]any) (any, error) {
	return args, nil
}))

func TestIntegersPassThroughAFunction(t *testing.T) {
	agent := start(t, "", callHuge, mirror)
	reply := stops(t, agent.Stream(t.Context(), "Go"), minime.EndTurn)
	equal(t, reply.Text, huge)
	equal(t, string(reply.ToolCalls[0].Arguments), huge)
}

func TestAResultKeepsItsBigIntegers(t *testing.T) {
	type balance struct{ Wei big.Int }
	rich := minime.Func("act", "Counts.", func(context.Context, struct{}) (b balance, _ error) {
		b.Wei.Lsh(big.NewInt(1), 70)
		return b, nil
	})
	agent := start(t, "", callThenEcho, minime.WithTools(rich))
	contains(t, stops(t, agent.Stream(t.Context(), "Go"), minime.EndTurn).Text, "1180591620717411303424")
}

func TestAHookKeepsIntegersOrBlocks(t *testing.T) {
	agent := start(t, "", callHuge, mirror)
	rewrite := func(unmarshal func([]byte, any) error) string {
		hook := beforeTools(func(_ context.Context, input minime.HookInput) (minime.HookOutput, error) {
			var args map[string]any
			err := unmarshal(input.ToolInput, &args)
			delete(args, "high")
			delete(args, "low")
			return minime.HookOutput{UpdatedInput: args}, err
		})
		return stops(t, newSession(t, agent, hook).Stream(t.Context(), "Go"), minime.EndTurn).Text
	}
	equal(t, rewrite(minime.Unmarshal), `{"id":9007199254740993}`)
	contains(t, rewrite(json.Unmarshal), "9007199254740993 was rounded to 9007199254740992")
}

func TestATypedAnswerKeepsIntegersOrFails(t *testing.T) {
	agent := start(t, "", `[{calls: [{name: final_answer, arguments: '`+huge+`'}]}]`)
	var loose map[string]any
	_, err := agent.Run(t.Context(), "Go", minime.Output(&loose))
	check(t, err)
	equal(t, loose["id"], any(json.Number("9007199254740993")))

	_, err = agent.Run(t.Context(), "Go", minime.Output(new(map[string]int64)))
	fails(t, err, minime.ErrOutput, "18446744073709551615")
}

func TestUnmarshalTakesOneValue(t *testing.T) {
	if minime.Unmarshal([]byte(`{} {}`), new(any)) == nil {
		t.Error("a second value was overlooked")
	}
}
