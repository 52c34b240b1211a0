// Run sends one prompt, and prints the answer.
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

	reply, err := agent.Run(ctx, "What is the capital of France?")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text)
}
