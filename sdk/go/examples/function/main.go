// Function gives the model a function of this program, and gets a typed answer back.
package main

import (
	"context"
	"fmt"
	"log"

	"example.com/minime"
)

var orders = map[string]string{"A-1042": "shipped with DHL"}

type order struct {
	ID string `json:"id" jsonschema:"Such as A-1000"`
}

func orderStatus(_ context.Context, o order) (string, error) {
	if status, ok := orders[o.ID]; ok {
		return status, nil
	}
	return "", fmt.Errorf("there is no order %s", o.ID)
}

func main() {
	ctx := context.Background()
	agent, err := minime.Start(ctx, "", minime.Definition{
		System: "You answer questions about orders.",
		Tools:  []minime.Tool{minime.Func("order_status", "Look up an order.", orderStatus)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()

	var delivery struct {
		Shipped bool   `json:"shipped"`
		Carrier string `json:"carrier"`
	}
	if _, err := agent.Run(ctx, "Where is A-1042?", minime.Output(&delivery)); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", delivery)
}
