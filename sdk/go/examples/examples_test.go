package examples

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"example.com/minime/internal/testagent"
)

func TestExamples(t *testing.T) {
	agentFile, err := os.ReadFile("agent.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for name, example := range map[string]struct{ script, want string }{
		"run":    {`[{text: Paris}]`, `^Paris\n$`},
		"stream": {`[{text: ["It calls ", itself.]}]`, `^It calls itself\.\n$`},
		"cancel": {`[{text: [one, {pause: 600}, two]}]`, `^cancelled after "one"\n$`},
		"confirm": {`
- calls: [{name: read_file, arguments: {path: agent.yaml}}]
- {when: Only file names, calls: [{name: list_files, arguments: {}}]}
- echo: input`, `(?s)asks for read_file.*asks for list_files.*script\.yaml`},
		"function": {`
- calls: [{name: order_status, arguments: {id: A-1042}}]
- {when: DHL, calls: [{name: final_answer, arguments: {shipped: true, carrier: DHL}}]}`,
			`^{Shipped:true Carrier:DHL}\n$`},
	} {
		t.Run(name, func(t *testing.T) {
			program := testagent.Build(t, "./"+name)
			testagent.Folder(t, string(agentFile), example.script)
			if got := testagent.Output(t, exec.Command(program)); !regexp.MustCompile(example.want).MatchString(got) {
				t.Errorf("it printed %q, want %q", got, example.want)
			}
		})
	}
}
