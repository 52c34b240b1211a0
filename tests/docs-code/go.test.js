import { run, testBlocks } from "./harness.js";

const STARTED = `agent, err := minime.Start(ctx, "agent.yaml"); if err != nil { return err }`;

const main = (programs) => `package main

import ("context"; "errors"; "fmt"; "os"; "example.com/minime")

type Order struct{ Status string }
type orderBook struct{}

func (orderBook) Find(_ context.Context, id string) (Order, error) { return Order{id + " shipped"}, nil }
func retryLater() { fmt.Println("later") }

var orders, token = orderBook{}, os.Getenv("TOKEN")

var blocks = map[string]func(context.Context) error{
${programs.map((program, at) => `"${at}": func(ctx context.Context) (err error) {\n${program}\nreturn err\n},`).join("\n")}
}

func main() {
	if err := blocks[os.Args[1]](context.Background()); err != nil { panic(err) }
}`;

// Linking the runtime is slow, and the tests of the package do that.
async function typeCheck(code, folder) {
  folder.write({
    "inprocess.go": `package block
      import ("context"; "example.com/minime"; "example.com/minime/inprocess")
      func start(ctx context.Context) (*minime.Agent, error) {\n${code}\nreturn agent, err }`,
  });
  await run(["go", "vet", "-C", "sdk/go", folder.path("inprocess.go")]);
}

testBlocks("go", {
  cases: [
    { has: "What changed?", prints: "Heard: What changed?\n" },
    {
      has: "agent.Stream(",
      before: STARTED,
      prints: /^Heard: What is wrong here\? end_turn \d+\nHeard: Explain it$/,
    },
    {
      has: "WithPermission(",
      after: `reply, err := agent.Run(ctx, "Tidy up"); fmt.Println(reply.Text)`,
      prints: /Read only/,
    },
    {
      has: "NewSession(",
      before: STARTED,
      after: `last, err := again.Run(ctx, "Again"); fmt.Println(reply.StopReason, injected, last.Text)`,
      prints: "end_turn false Heard: My name is Ada. + Again\n",
    },
    { has: "order_status", after: "fmt.Println(answer)", prints: "{true}\n", modelSees: /Code freeze/ },
    { has: "minime.Connect(", after: "fmt.Println(goose != nil, remote != nil)", prints: "true true\n" },
    { has: "inprocess.Start(", only: ["type-checks", typeCheck] },
    {
      has: "ModelError",
      before: `${STARTED}; _, err = agent.Run(ctx, "Too fast")`,
      after: "err = nil",
      prints: "later\n",
    },
  ],

  async build(programs, folder) {
    folder.write({ "main.go": main(programs) });
    await run(
      ["go", "build", "-C", "sdk/go", "-ldflags=-s", "-o", folder.path("blocks"), folder.path("main.go")],
      {
        env: { ...process.env, CGO_ENABLED: "0" },
      },
    );
    return programs.map((_, at) => [folder.path("blocks"), `${at}`]);
  },
});
