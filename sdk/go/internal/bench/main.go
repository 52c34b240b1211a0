// Bench is the Go client's part in `make bench-clients`. bench/clients.js says what it must do.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"example.com/minime"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	file, prompt := os.Args[1], os.Args[2]
	words, calls := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	noop := minime.Func("noop", "Does nothing.", func(context.Context, struct{}) (string, error) { return "ok", nil })
	noop.SkipConfirm = true
	agent := must(minime.Start(ctx, file, minime.WithTools(noop)))
	defer agent.Close()

	turn := agent.Stream(ctx, prompt)
	var events, answered int
	var text strings.Builder
	for event, err := range turn.Events() {
		if piece, ok := must(event, err).(minime.TextEvent); ok {
			if events++; events == 1 {
				fmt.Println("text")
			}
			text.WriteString(piece.Text)
		}
	}
	for _, call := range must(turn.Wait()).ToolCalls {
		if call.Output == "ok" {
			answered++
		}
	}
	if text.String() != strings.Repeat("word ", words) || answered != calls {
		log.Fatal("the reply is wrong")
	}

	fmt.Println(events)
	must(io.ReadAll(os.Stdin))
}
