//go:build cgo

// Package inprocess runs an agent inside the program, which then needs no mm on the machine.
// Everything else is as in package minime.
//
// It links the runtime's static library with cgo. Name the folder that holds libminime.a:
//
//	CGO_LDFLAGS=-L/path/to/folder go build
package inprocess

/*
#cgo linux LDFLAGS: -l:libminime.a -lm -ldl -lpthread
#cgo darwin LDFLAGS: -lminime -framework CoreFoundation -framework Security -framework SystemConfiguration

#include <stdlib.h>
#include "abi.h"
*/
import "C"

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"example.com/minime"
)

// Start is [minime.Start] with no child process. It refuses [minime.WithBinary] and
// [minime.WithStderr], since there is neither.
func Start(ctx context.Context, file string, options ...minime.Option) (*minime.Agent, error) {
	return minime.Open(ctx, func(env []string) (minime.Transport, error) { return open(file, env) }, options...)
}

var errEnded = errors.New("the runtime has stopped")

// A library is the transport to an agent behind the C ABI.
type library struct {
	inUse sync.RWMutex // Calls share it, and freeing waits for them.
	agent *C.minime    // Nil once it is freed.
}

func open(file string, env []string) (minime.Transport, error) {
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	if hasNUL(file) || slices.ContainsFunc(env, hasNUL) { // C would cut the text there.
		return nil, errors.New("the agent's file name or environment has a NUL byte")
	}
	var config *C.char
	if file != "" {
		config = C.CString(file)
		defer C.free(unsafe.Pointer(config))
	}
	entries := make([]*C.char, len(env)+1) // The last stays nil.
	for i, entry := range env {
		entries[i] = C.CString(entry)
		defer C.free(unsafe.Pointer(entries[i]))
	}
	agent := C.minime_open(config, &entries[0])
	if agent == nil {
		return nil, errors.New("the system has no thread or descriptor to spare for the agent")
	}
	return &library{agent: agent}, nil
}

func (l *library) Send(message []byte) error {
	l.inUse.RLock()
	defer l.inUse.RUnlock()
	text := (*C.char)(unsafe.Pointer(unsafe.SliceData(message)))
	if l.agent == nil || C.minime_send(l.agent, text, C.size_t(len(message))) != 0 {
		return errEnded
	}
	return nil
}

func (l *library) Receive() ([]byte, error) {
	l.inUse.RLock()
	defer l.inUse.RUnlock()
	if l.agent == nil {
		return nil, errEnded
	}
	var length C.size_t
	message := C.minime_receive(l.agent, &length)
	if message == nil {
		return nil, errEnded
	}
	return bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(message)), length)), nil
}

func (l *library) Close() error {
	C.minime_close(l.agent) // This makes a waiting Send or Receive return.
	l.inUse.Lock()
	defer l.inUse.Unlock()
	C.minime_free(l.agent)
	l.agent = nil
	return nil
}
