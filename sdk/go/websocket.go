package minime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/minime/internal/jsonrpc"
	"github.com/coder/websocket"
)

const (
	handshakeWithin = 30 * time.Second
	pingEvery       = 15 * time.Second
	maxSilentPings  = 3
)

// Connect reaches "mm -acp -listen" at a ws:// or wss:// URL, such as wss://example.com/acp. That
// mm takes functions and hook callbacks from a client, and refuses the rest of a [Definition] with
// [ErrForbidden]. Folders are the server's.
func Connect(ctx context.Context, url, token string, options ...Option) (*Agent, error) {
	c := configOf(options)
	if err := c.takesOnly("WithHTTPClient"); err != nil {
		return nil, err
	}
	dial := func() (Transport, error) { return dialSocket(ctx, url, token, c.httpClient) }
	return (&Agent{remote: true}).start(ctx, c, dial)
}

// A socket is the transport to a remote agent: one message a text frame.
type socket struct {
	conn        *websocket.Conn
	stopPinging context.CancelFunc
	pinger      sync.WaitGroup
	listening   atomic.Bool // False while reading is paused, when no pong can be heard.
	silentPings atomic.Int32
}

func dialSocket(ctx context.Context, address, token string, given *http.Client) (Transport, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" || target.Host == "" {
		return nil, errors.New("the agent's URL must be ws://host/path or wss://host/path")
	}
	client := *cmp.Or(given, http.DefaultClient)
	// A redirect could take the token elsewhere, or out of TLS.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	options := &websocket.DialOptions{HTTPClient: &client, HTTPHeader: http.Header{}}
	if token != "" {
		options.HTTPHeader.Set("Authorization", "Bearer "+token)
	}

	ctx, cancel := context.WithTimeout(ctx, handshakeWithin)
	defer cancel()
	conn, answer, err := websocket.Dial(ctx, address, options)
	if err != nil {
		// A URL's user and query may hold secrets.
		public := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}
		return nil, fmt.Errorf("cannot connect to %s: %w", &public, causeOf(err, answer))
	}
	return newSocket(conn), nil
}

func causeOf(err error, answer *http.Response) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	if !errors.Is(err, websocket.ErrBadStatus) {
		return err
	}
	if answer.StatusCode == http.StatusUnauthorized {
		return errors.New("the token was refused (401)")
	}
	body, _ := io.ReadAll(answer.Body) // The library has read at most 1 KiB of it into memory.
	return fmt.Errorf("the server answered %d %q", answer.StatusCode, strings.TrimSpace(string(body)))
}

func newSocket(conn *websocket.Conn) *socket {
	conn.SetReadLimit(jsonrpc.MaxMessage)
	ctx, stop := context.WithCancel(context.Background())
	s := &socket{conn: conn, stopPinging: stop}
	s.pinger.Go(func() { s.ping(ctx) })
	return s
}

// ping finds a dead server. It also shows the server that we are alive while reading is paused,
// when its own pings go unanswered.
func (s *socket) ping(ctx context.Context) {
	for ticks := time.Tick(pingEvery); s.silentPings.Load() < maxSilentPings; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		wait, cancel := context.WithTimeout(ctx, pingEvery)
		if s.conn.Ping(wait) != nil && s.listening.Load() {
			s.silentPings.Add(1)
		} else {
			s.silentPings.Store(0)
		}
		cancel()
	}
	_ = s.conn.CloseNow() // Receive reports it.
}

func (s *socket) Send(message []byte) error {
	return s.conn.Write(context.Background(), websocket.MessageText, message)
}

func (s *socket) Receive() ([]byte, error) {
	s.listening.Store(true)
	_, message, err := s.conn.Read(context.Background())
	s.listening.Store(false)
	silentPings := s.silentPings.Swap(0)
	switch {
	case errors.Is(err, websocket.ErrMessageTooBig):
		return nil, errOversized
	case err != nil && silentPings >= maxSilentPings:
		return nil, errors.New("the server fell silent")
	}
	return message, err
}

func (s *socket) Close() error {
	_ = s.conn.Close(websocket.StatusNormalClosure, "") // It is closed, even if the server is gone.
	s.stopPinging()
	s.pinger.Wait()
	return nil
}
