package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// MaxMessage is the protocol's limit, in bytes.
const MaxMessage = 64 << 20

const (
	methodNotFound = -32601
	internalError  = -32603
	maxErrorText   = 64 << 10
)

var (
	// ErrNoMethod is how a [Handler] fails a request that it doesn't know.
	ErrNoMethod = errors.New("no such method")
	// ErrTooLarge refuses a message that the other side would drop without an answer.
	ErrTooLarge = errors.New("the message is over the protocol's limit of 64 MiB")
)

// An Error is the other side's answer to a request that failed.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

type inbound struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *Error
}

type outbound struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  any             `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

// Decode reports whether data is JSON. A field of an unexpected type is left at zero, so that
// one odd field doesn't cost a whole message.
func Decode(data []byte, into any) bool {
	err := json.Unmarshal(data, into)
	_, mismatch := errors.AsType[*json.UnmarshalTypeError](err)
	return err == nil || mismatch
}

func encode(frame outbound) ([]byte, error) {
	frame.Version = "2.0"
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(frame); err != nil {
		return nil, err
	}
	message := bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
	if !utf8.Valid(message) { // The encoder mends strings, but not a json.RawMessage.
		message = bytes.ToValidUTF8(message, []byte("\uFFFD"))
	}
	if len(message) > MaxMessage {
		return nil, ErrTooLarge
	}
	return message, nil
}
