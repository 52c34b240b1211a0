package minime

import "encoding/json"

// A Reply is what one turn gave.
type Reply struct {
	Text       string
	Thoughts   string
	ToolCalls  []ToolCall // Those of called agents too, in the order in which they began.
	Refused    []ToolCall // Those that the handler refused, or that were refused for want of one.
	StopReason StopReason
	Reason     string          // Which limit or hook stopped the turn.
	Usage      Usage           // Zero if the agent doesn't report it.
	Output     json.RawMessage // The typed answer, if one was asked for.
}

// A StopReason says why a turn ended. Other agents may have more than these.
type StopReason string

// The reasons that ACP defines.
const (
	EndTurn         StopReason = "end_turn"          // The model answered.
	Cancelled       StopReason = "cancelled"         // The program cancelled.
	MaxTokens       StopReason = "max_tokens"        // A limit on tokens was reached.
	MaxTurnRequests StopReason = "max_turn_requests" // A limit on steps or time was reached.
	Refusal         StopReason = "refusal"           // A hook blocked the prompt or halted, or the model declined.
)

// Usage counts a turn's tokens, those of called agents included.
type Usage struct {
	InputTokens  int `json:"inputTokens"`
	OutputTokens int `json:"outputTokens"`
	CachedTokens int `json:"cachedTokens"`
	TotalTokens  int `json:"totalTokens"`
}

// A ToolCall is a call as it stood at one moment.
type ToolCall struct {
	ID        string
	SessionID string
	Name      string // The tool's name; with an agent that gives none, the title.
	Title     string
	Kind      string // Such as "read", "edit" or "execute".
	Arguments json.RawMessage
	Status    ToolStatus
	Output    string // The text of the result.
	Content   []any  // The whole result, diffs included, in ACP's form.
	Locations []Location
	Agents    []string // The called agents through which the call was made, outermost first.
	ParentID  string   // The call of the innermost of those.
}

// A ToolStatus says how far a call has come.
type ToolStatus string

// The statuses that ACP defines.
const (
	ToolPending    ToolStatus = "pending"
	ToolInProgress ToolStatus = "in_progress"
	ToolCompleted  ToolStatus = "completed"
	ToolFailed     ToolStatus = "failed"
)

// A Location is a place in a file that a call touches.
type Location struct {
	Path string
	Line int // Zero for the file as a whole.
}

// A Message is part of a loaded conversation.
type Message struct {
	Role string `json:"role"` // "user" or "agent".
	Text string `json:"text"`
}

// An Event is a [TextEvent], [ThoughtEvent], [ToolCallEvent], [ToolUpdateEvent] or [OtherEvent].
type Event interface{ event() }

// A TextEvent is the next piece of the answer.
type TextEvent struct{ Text string }

// A ThoughtEvent is the next piece of the model's reasoning.
type ThoughtEvent struct{ Text string }

// A ToolCallEvent says that the model has called a tool.
type ToolCallEvent struct{ ToolCall }

// A ToolUpdateEvent says that a call has gone further.
type ToolUpdateEvent struct{ ToolCall }

// An OtherEvent is any other of ACP's updates, as it came.
type OtherEvent struct {
	Kind   string // Its sessionUpdate.
	Update json.RawMessage
}

func (TextEvent) event()       {}
func (ThoughtEvent) event()    {}
func (ToolCallEvent) event()   {}
func (ToolUpdateEvent) event() {}
func (OtherEvent) event()      {}
