package minime

import (
	"io"
	"log/slog"
	"net/http"
	"slices"
)

// An Option configures an agent.
type Option interface{ configure(*config) }

// A SessionOption configures one session, or, given to an agent, all of its sessions.
// A [Definition] is one.
type SessionOption interface {
	Option
	forSessions()
}

type config struct {
	definitions  []Definition
	tools        []Tool
	dir          string
	onPermission PermissionHandler
	logger       *slog.Logger
	binary       string
	env          []string
	stderr       io.Writer
	httpClient   *http.Client
}

func configOf[O Option](options []O) *config {
	c := &config{logger: slog.Default()}
	for _, option := range options {
		option.configure(c)
	}
	return c
}

// definition is the one that was given, with the tools of [WithTools] added.
func (c *config) definition() (d Definition, err error) {
	if len(c.definitions) > 1 {
		return d, ErrConfig.errorf("only one Definition can be given")
	}
	if len(c.definitions) == 1 {
		d = c.definitions[0]
	}
	d.Tools = slices.Concat(d.Tools, c.tools)
	return d, nil
}

// takesOnly refuses the options of another transport, which would be ignored in silence.
func (c *config) takesOnly(names ...string) error {
	given := map[string]bool{
		"WithBinary":     c.binary != "",
		"WithEnv":        c.env != nil,
		"WithStderr":     c.stderr != nil,
		"WithHTTPClient": c.httpClient != nil,
	}
	for name, isGiven := range given {
		if isGiven && !slices.Contains(names, name) {
			return ErrConfig.errorf("%s doesn't apply to this way of reaching an agent", name)
		}
	}
	return nil
}

type agentOption func(*config)

func (o agentOption) configure(c *config) { o(c) }

type sessionOption func(*config)

func (o sessionOption) configure(c *config) { o(c) }
func (sessionOption) forSessions()          {}

func (d Definition) configure(c *config) { c.definitions = append(c.definitions, d) }
func (Definition) forSessions()          {}

// WithTools adds tools.
func WithTools(tools ...Tool) SessionOption {
	return sessionOption(func(c *config) { c.tools = append(c.tools, tools...) })
}

// WithDir sets the folder that tools work in. By default that is the program's own, or the one
// that a remote mm serves.
func WithDir(dir string) SessionOption {
	return sessionOption(func(c *config) { c.dir = dir })
}

// WithPermission sets who decides on the tool calls that need asking. A session's handler
// replaces the agent's. With none, the program's own functions run and other such calls are refused.
func WithPermission(handler PermissionHandler) SessionOption {
	return sessionOption(func(c *config) { c.onPermission = handler })
}

// WithLogger sets where the client's warnings go, in place of [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return agentOption(func(c *config) { c.logger = logger })
}

// WithBinary names the mm that [Start] runs, in place of MM_BIN or the one on PATH.
func WithBinary(path string) Option {
	return agentOption(func(c *config) { c.binary = path })
}

// WithEnv sets the agent's whole environment, as "key=value" strings, in place of the program's.
// It doesn't apply to [Connect].
func WithEnv(env []string) Option {
	return agentOption(func(c *config) { c.env = append([]string{}, env...) })
}

// WithStderr copies the process's stderr, which has its log and the progress of downloads, to w.
// It applies to [Start] and [Spawn].
func WithStderr(w io.Writer) Option {
	return agentOption(func(c *config) { c.stderr = w })
}

// WithHTTPClient sets the client that [Connect] dials with, for certificates or a proxy of your own.
func WithHTTPClient(client *http.Client) Option {
	return agentOption(func(c *config) { c.httpClient = client })
}
