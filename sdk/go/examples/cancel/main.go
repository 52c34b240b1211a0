// Cancel stops a turn part-way. A cancel is a stop reason, and the text so far is kept.
package main

import (
	"context"
	"fmt"
	"log"

	"example.com/minime"
)

func main() {
	ctx := context.Background()
	agent, err := minime.Start(ctx, "agent.yaml")
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	turn := agent.Stream(ctx, "Count from 1 to 1000.")
	for event := range turn.Events() {
		if _, ok := event.(minime.TextEvent); ok {
			cancel()
		}
	}
	reply, err := turn.Wait()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s after %q\n", reply.StopReason, reply.Text)
}
