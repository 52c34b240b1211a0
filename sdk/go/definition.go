package minime

import (
	"encoding/json"
	"fmt"
	"time"
)

// A Definition is an agent in code, with the keys of an agent file. As an option, it is added to
// the agent's file, or for one session to the agent. Its paths are relative to the program's folder.
type Definition struct {
	Name        string                 `json:"name,omitempty"`
	Description string                 `json:"description,omitempty"` // What a calling agent reads.
	Model       Model                  `json:"model,omitzero"`
	System      string                 `json:"system,omitempty"`
	SystemFiles []string               `json:"system_files,omitempty"` // Their text follows System.
	Skills      []string               `json:"skills,omitempty"`       // Folders of skills.
	Yolo        *bool                  `json:"yolo,omitempty"`         // Run calls that no rule covers without asking.
	Tools       []Tool                 `json:"tools,omitempty"`
	MCP         map[string]MCPServer   `json:"mcp,omitempty"`    // The model sees server__tool.
	Agents      map[string]CalledAgent `json:"agents,omitempty"` // Each is a tool of that name.
	Permissions Permissions            `json:"permissions,omitzero"`
	Env         []string               `json:"env,omitempty"` // Secret variables that children may see.
	Hooks       Hooks                  `json:"hooks,omitzero"`
	Sandbox     *Sandbox               `json:"sandbox,omitempty"`
	Limits      Limits                 `json:"limits,omitzero"`
	Store       string                 `json:"store,omitempty"` // "sqlite", "none" or a postgres:// URL.
}

// A Model is a model and how to reach it.
type Model struct {
	Name        string         `json:"name"` // Such as "ollama/qwen3:8b"; with BaseURL, no prefix.
	BaseURL     string         `json:"base_url,omitempty"`
	API         API            `json:"api,omitempty"`
	APIKey      string         `json:"api_key,omitempty"`
	Temperature *float64       `json:"temperature,omitempty"`
	MaxTokens   int            `json:"max_tokens,omitempty"`  // The longest reply.
	Context     int            `json:"context,omitempty"`     // The context's size, in tokens.
	Concurrency int            `json:"concurrency,omitempty"` // Requests under way at once.
	Extra       map[string]any `json:"extra,omitempty"`       // Merged into each request's body.
}

// An API is one that models are served over.
type API string

// The APIs that mm speaks.
const (
	ChatAPI      API = "chat"
	AnthropicAPI API = "anthropic"
	ResponsesAPI API = "responses"
)

// An MCPServer is a Command to start, or a URL.
type MCPServer struct {
	Command  string            `json:"command,omitempty"`
	Args     []string          `json:"args,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	URL      string            `json:"url,omitempty"`
	Headers  map[string]string `json:"headers,omitempty"`
	Optional bool              `json:"optional,omitempty"` // Go on without it if it fails to start.
	Shared   bool              `json:"shared,omitempty"`   // One for all sessions.
}

// A CalledAgent is an [AgentFile] or a [Definition].
type CalledAgent interface {
	bind(callbacks) (CalledAgent, error)
}

// An AgentFile is the path of one.
type AgentFile string

// Permissions are rules, such as "read_file" or "shell(git status*)".
type Permissions struct {
	Allow []string `json:"allow,omitempty"`
	Ask   []string `json:"ask,omitempty"`
	Deny  []string `json:"deny,omitempty"`
}

// A Sandbox confines shell and command tools.
type Sandbox struct {
	Write   []string `json:"write,omitempty"` // Where they may write, besides the session's folders.
	Network bool     `json:"network,omitempty"`
}

// Limits say what one turn may spend, called agents included.
type Limits struct {
	Steps  int           `json:"steps,omitempty"` // Model requests; 50 by default.
	Tokens int           `json:"tokens,omitempty"`
	Time   time.Duration `json:"-"` // Without the time spent waiting for a person.
}

// MarshalJSON gives the form of an agent file.
func (l Limits) MarshalJSON() ([]byte, error) {
	type plain Limits
	return json.Marshal(struct {
		plain
		Seconds float64 `json:"seconds,omitempty"`
	}{plain(l), l.Time.Seconds()})
}

// encode returns the definition as JSON, or nil if it says nothing. Its functions join c, and
// travel as ids. The runtime checks the rest.
func (c callbacks) encode(d Definition) (json.RawMessage, error) {
	bound, err := d.bind(c)
	if err != nil {
		return nil, ErrConfig.errorf("%w", err)
	}
	encoded, err := json.Marshal(bound)
	if err != nil {
		return nil, ErrConfig.errorf("%w", err)
	}
	if string(encoded) == "{}" {
		return nil, nil
	}
	return encoded, nil
}

func (f AgentFile) bind(callbacks) (CalledAgent, error) { return f, nil }

// bind returns a copy whose functions have ids, so that one definition can serve many agents.
func (d Definition) bind(c callbacks) (CalledAgent, error) {
	bound := d
	bound.Hooks = d.Hooks.bind(c)
	bound.Tools = make([]Tool, len(d.Tools))
	bound.Agents = make(map[string]CalledAgent, len(d.Agents))

	var err error
	for i, tool := range d.Tools {
		if tool == nil {
			return nil, fmt.Errorf("tool %d is nil", i)
		}
		if bound.Tools[i], err = tool.bind(c); err != nil {
			return nil, err
		}
	}
	for name, agent := range d.Agents {
		if agent == nil {
			return nil, fmt.Errorf("agent %s is nil", name)
		}
		if bound.Agents[name], err = agent.bind(c); err != nil {
			return nil, fmt.Errorf("agent %s: %w", name, err)
		}
	}
	return bound, nil
}
