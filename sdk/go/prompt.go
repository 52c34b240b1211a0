package minime

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/minime/internal/jsonrpc"
)

// A TurnOption adds to one prompt: an [Attachment], [Output] or [Traceparent].
type TurnOption interface{ addTo(*request) }

type turnOption func(*request)

func (o turnOption) addTo(r *request) { o(r) }

// Traceparent names the W3C trace for the agent to continue.
func Traceparent(header string) TurnOption {
	return turnOption(func(r *request) { r.traceparent = header })
}

// An Attachment is an image or a file in a prompt. One that could not be read fails the call
// that it is given to.
type Attachment struct {
	block object
	needs feature
	err   error
}

func (a Attachment) addTo(r *request) { r.attachments = append(r.attachments, a) }

// Image reads a PNG, JPEG, GIF or WebP image for a prompt.
func Image(path string) Attachment { return attach(path, imageOf) }

// ImageData is [Image] for an image in memory.
func ImageData(data []byte) Attachment { return imageOf("the data", data) }

// File reads a file for a prompt. The content travels, since the agent may be remote, or confined
// to another folder.
func File(path string) Attachment { return attach(path, FileData) }

// FileData is [File] for content in memory.
func FileData(name string, data []byte) Attachment {
	path, err := filepath.Abs(name)
	if err != nil {
		return Attachment{err: ErrRequest.errorf("%w", err)}
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	resource := object{"uri": uri.String()}
	mimeType := http.DetectContentType(data)
	isMedia := mimeType == "application/pdf" || slices.Contains(imageTypes, mimeType)
	if !isMedia && utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
		resource["text"] = string(data)
	} else {
		resource["mimeType"], resource["blob"] = mimeType, bytes.Clone(data)
	}
	return Attachment{block: object{"type": "resource", "resource": resource}, needs: files}
}

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

func imageOf(name string, data []byte) Attachment {
	mimeType := http.DetectContentType(data)
	if !slices.Contains(imageTypes, mimeType) {
		return Attachment{err: ErrRequest.errorf("%s is not a PNG, JPEG, GIF or WebP image", name)}
	}
	return Attachment{block: object{"type": "image", "mimeType": mimeType, "data": bytes.Clone(data)}, needs: images}
}

func attach(path string, as func(name string, data []byte) Attachment) Attachment {
	data, err := readUpTo(path, jsonrpc.MaxMessage+1)
	if err != nil {
		return Attachment{err: ErrRequest.errorf("%w", err)}
	}
	if len(data) > jsonrpc.MaxMessage {
		return Attachment{err: classify(fmt.Errorf("%s: %w", path, jsonrpc.ErrTooLarge))}
	}
	return as(path, data)
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func blocksOf(text string, attachments []Attachment, offered offer) ([]object, error) {
	var blocks []object
	if text != "" || len(attachments) == 0 {
		blocks = append(blocks, textBlock(text))
	}
	for _, a := range attachments {
		if a.err != nil {
			return nil, a.err
		}
		if a.block == nil {
			return nil, ErrRequest.errorf("an Attachment must come from Image, ImageData, File or FileData")
		}
		if err := offered.require(a.needs); err != nil {
			return nil, err
		}
		blocks = append(blocks, a.block)
	}
	return blocks, nil
}

// A request is a prompt with its options.
type request struct {
	attachments []Attachment
	output      *output
	traceparent string
	blocks      []object
}

func (r *request) prepare(text string, options []TurnOption, offered offer) (err error) {
	for _, option := range options {
		option.addTo(r)
	}
	if r.output != nil {
		if r.output.err != nil {
			return ErrRequest.errorf("the typed answer: %w", r.output.err)
		}
		if err := offered.require(typedAnswers); err != nil {
			return err
		}
	}
	r.blocks, err = blocksOf(text, r.attachments, offered)
	return err
}

func (r *request) params(sessionID string) object {
	params, meta := object{"sessionId": sessionID, "prompt": r.blocks}, object{}
	if r.output != nil {
		meta["mm"] = object{"output": r.output.schema}
	}
	if r.traceparent != "" {
		meta["traceparent"] = r.traceparent
	}
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	return params
}
