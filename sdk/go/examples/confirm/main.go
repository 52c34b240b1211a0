// Confirm decides which tool calls may run.
package main

import (
	"context"
	"fmt"
	"log"

	"example.com/minime"
)

func onlyNames(_ context.Context, call minime.ToolCall) minime.Decision {
	fmt.Printf("The model asks for %s %q\n", call.Name, call.Arguments)
	if call.Name == "list_files" {
		return minime.Allow()
	}
	return minime.Deny("Only file names may be seen.")
}

func main() {
	ctx := context.Background()
	agent, err := minime.Start(ctx, "agent.yaml", minime.WithPermission(onlyNames))
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()

	reply, err := agent.Run(ctx, "List the files under the path .")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Text)
}
