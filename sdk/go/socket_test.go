package minime

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
)

// A pipeListener hands out one connection that is in memory, so that time can be simulated.
type pipeListener struct{ conns chan net.Conn }

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l pipeListener) Close() error   { close(l.conns); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// dialMute connects to a server that counts pings and answers none.
func dialMute(t *testing.T, pings chan<- struct{}) Transport {
	near, far := net.Pipe()
	listener := pipeListener{make(chan net.Conn, 1)}
	listener.conns <- far
	server := new(http.Server)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hear := func(context.Context, []byte) bool { pings <- struct{}{}; return false }
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{OnPingReceived: hear}); err == nil {
			defer conn.CloseNow()
			_, _, _ = conn.Read(t.Context())
		}
	})
	go server.Serve(listener)
	t.Cleanup(func() { server.Close() })

	dial := func(context.Context, string, string) (net.Conn, error) { return near, nil }
	client := &http.Client{Transport: &http.Transport{DialContext: dial}}
	transport, err := dialSocket(t.Context(), "ws://127.0.0.1/acp", "", client)
	must(t, err)
	return transport
}

func TestSilenceCountsOnlyWhileReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pings := make(chan struct{}, 100)
		transport := dialMute(t, pings)
		defer transport.Close()

		time.Sleep(10*pingEvery + time.Second) // As for a slow consumer.
		if len(pings) != 10 {
			t.Errorf("the server heard %d pings, want 10", len(pings))
		}
		if _, err := transport.Receive(); err == nil || !strings.Contains(err.Error(), "fell silent") {
			t.Errorf("got %v, want the server to fall silent", err)
		}
	})
}
