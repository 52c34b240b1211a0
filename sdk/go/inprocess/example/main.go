//go:build cgo

// Example is one executable that runs any agent file, with no mm on the machine:
//
//	example agent.yaml "What changed?"
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"example.com/minime/inprocess"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatalf("usage: %s AGENT_FILE PROMPT", os.Args[0])
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(file, prompt string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	agent, err := inprocess.Start(ctx, file)
	if err != nil {
		return err
	}
	defer agent.Close()

	reply, err := agent.Run(ctx, prompt)
	if err != nil {
		return err
	}
	fmt.Println(reply.Text)
	return nil
}
