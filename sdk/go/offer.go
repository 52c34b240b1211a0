package minime

import "slices"

// A feature is something that an agent may lack. Its text completes "this agent doesn't offer".
type feature string

const (
	definitions   feature = "definitions, functions or hooks from code"
	typedAnswers  feature = "typed answers"
	systemPrompts feature = "a system prompt from the client"
	closing       feature = "closing sessions"
	resuming      feature = "resuming sessions"
	loading       feature = "loading sessions"
	listing       feature = "listing sessions"
	deleting      feature = "deleting sessions"
	images        feature = "images"
	files         feature = "attached files"
	steering      feature = "steering"
)

// An offer is what an agent advertised.
type offer map[feature]bool

// require exists because agents ignore what they don't know: asking blindly would fail in silence.
func (o offer) require(f feature) error {
	if !o[f] {
		return ErrUnsupported.errorf("this agent doesn't offer %s", f)
	}
	return nil
}

// A greeting is the answer to initialize.
type greeting struct {
	ProtocolVersion   int
	Meta              greetingMeta `json:"_meta"`
	AgentCapabilities struct {
		LoadSession         bool
		PromptCapabilities  struct{ Image, EmbeddedContext bool }
		SessionCapabilities map[string]any
		Meta                greetingMeta `json:"_meta"`
	}
}

type greetingMeta struct {
	MM       struct{ Extensions []string }
	Steering struct{ Supported bool }
}

func (g greeting) offer() offer {
	can := g.AgentCapabilities
	return offer{
		definitions:   slices.Contains(can.Meta.MM.Extensions, "agent"),
		typedAnswers:  slices.Contains(can.Meta.MM.Extensions, "output"),
		systemPrompts: can.SessionCapabilities["systemPrompt"] != nil,
		closing:       can.SessionCapabilities["close"] != nil,
		resuming:      can.SessionCapabilities["resume"] != nil,
		listing:       can.SessionCapabilities["list"] != nil,
		deleting:      can.SessionCapabilities["delete"] != nil,
		loading:       can.LoadSession,
		images:        can.PromptCapabilities.Image,
		files:         can.PromptCapabilities.EmbeddedContext,
		steering:      g.Meta.Steering.Supported || can.Meta.Steering.Supported,
	}
}
