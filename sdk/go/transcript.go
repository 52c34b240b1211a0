package minime

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"example.com/minime/internal/jsonrpc"
)

// An update is one of ACP's, of any kind. For a call, it holds only the fields that changed.
type update struct {
	SessionUpdate string
	MessageID     string
	Content       any // One block in a chunk, a list in a call.
	ToolCallID    string
	Name          string
	Title         string
	Kind          string
	Status        ToolStatus
	RawInput      *json.RawMessage
	Locations     []Location
	Meta          struct {
		MM struct {
			Agents           []string
			ParentToolCallID string
		}
	} `json:"_meta"`

	params json.RawMessage // What it was decoded from.
}

// A response is the agent's answer to a prompt.
type response struct {
	StopReason StopReason
	Meta       struct {
		MM struct {
			Reason string
			Usage  *Usage
			Output json.RawMessage
		}
	} `json:"_meta"`
}

// responseOf reads the outcome of a prompt. One that failed may still say what it spent.
func responseOf(result json.RawMessage, err error) (r response, _ error) {
	jsonrpc.Decode(result, &r)
	if answer, ok := errors.AsType[*jsonrpc.Error](err); ok {
		r.Meta.MM.Usage = detailsOf(answer).Usage
	}
	if err == nil && r.StopReason == "" {
		return r, ErrProtocol.errorf("the agent answered a prompt with no stopReason")
	}
	return r, classify(err)
}

// A transcript turns updates into events, and keeps what a reply is made of.
type transcript struct {
	text, thoughts strings.Builder
	calls          []ToolCall
	index          map[string]int // Into calls, by id.
	refused        []string
}

func (t *transcript) add(u update, sessionID string) Event {
	text, isText := textOf(u.Content)
	switch {
	case u.SessionUpdate == "agent_message_chunk" && isText:
		t.text.WriteString(text)
		return TextEvent{text}
	case u.SessionUpdate == "agent_thought_chunk" && isText:
		t.thoughts.WriteString(text)
		return ThoughtEvent{text}
	case u.SessionUpdate == "tool_call":
		return ToolCallEvent{t.updateCall(u, sessionID)}
	case u.SessionUpdate == "tool_call_update":
		return ToolUpdateEvent{t.updateCall(u, sessionID)}
	}
	var whole struct{ Update json.RawMessage }
	jsonrpc.Decode(u.params, &whole)
	return OtherEvent{u.SessionUpdate, whole.Update}
}

func (t *transcript) updateCall(u update, sessionID string) ToolCall {
	i, known := t.index[u.ToolCallID]
	if !known {
		if t.index == nil {
			t.index = map[string]int{}
		}
		i = len(t.calls)
		t.index[u.ToolCallID] = i
		t.calls = append(t.calls, ToolCall{ID: u.ToolCallID, SessionID: sessionID})
	}

	call := &t.calls[i]
	call.Name = cmp.Or(u.Name, call.Name, u.Title)
	call.Title = cmp.Or(u.Title, call.Title)
	call.Kind = cmp.Or(u.Kind, call.Kind, "other")
	call.Status = cmp.Or(u.Status, call.Status, ToolPending)
	call.ParentID = cmp.Or(u.Meta.MM.ParentToolCallID, call.ParentID)
	if u.RawInput != nil {
		call.Arguments = *u.RawInput
	}
	if u.Locations != nil {
		call.Locations = u.Locations
	}
	if u.Meta.MM.Agents != nil {
		call.Agents = u.Meta.MM.Agents
	}
	if content, ok := u.Content.([]any); ok {
		call.Content, call.Output = content, outputOf(content)
	}
	return *call
}

func (t *transcript) reply(r response) Reply {
	reply := Reply{
		Text:       t.text.String(),
		Thoughts:   t.thoughts.String(),
		ToolCalls:  slices.Clone(t.calls),
		StopReason: r.StopReason,
		Reason:     r.Meta.MM.Reason,
		Usage:      *cmp.Or(r.Meta.MM.Usage, new(Usage)),
		Output:     r.Meta.MM.Output,
	}
	for _, id := range t.refused {
		reply.Refused = append(reply.Refused, t.calls[t.index[id]])
	}
	return reply
}

// historyOf finds the messages in a replayed conversation. Chunks in a row from one side are one.
func historyOf(updates []update) (messages []Message) {
	roles := map[string]string{"user_message_chunk": "user", "agent_message_chunk": "agent"}
	var before update
	var text strings.Builder
	for _, u := range updates {
		if role, ok := roles[u.SessionUpdate]; ok {
			if u.SessionUpdate != before.SessionUpdate || u.MessageID != before.MessageID {
				messages = append(messages, Message{Role: role})
				text.Reset()
			}
			chunk, _ := textOf(u.Content)
			text.WriteString(chunk)
			messages[len(messages)-1].Text = text.String()
		}
		before = u
	}
	return messages
}

func outputOf(content []any) string {
	var texts []string
	for _, item := range content {
		fields, _ := item.(object)
		if text, ok := textOf(fields["content"]); ok {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

func textOf(block any) (string, bool) {
	fields, _ := block.(object)
	if text, ok := fields["text"].(string); ok && fields["type"] == "text" {
		return text, true
	}
	return "", false
}
