// Stream prints the answer as it is written.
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

	for event, err := range agent.Stream(ctx, "Explain recursion in three sentences.").Events() {
		if err != nil {
			log.Fatal(err)
		}
		if text, ok := event.(minime.TextEvent); ok {
			fmt.Print(text.Text)
		}
	}
	fmt.Println()
}
