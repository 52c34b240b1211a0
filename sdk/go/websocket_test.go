package minime_test

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"example.com/minime"
	"example.com/minime/internal/testagent"
)

// A server is the real "mm -acp -listen", on loopback.
type server struct {
	url, token string
	process    *os.Process
}

func listen(t *testing.T, script string, flags ...string) server {
	t.Helper()
	testagent.Folder(t, "", script)
	token := rand.Text()
	flags = append(flags, "-acp", "-listen", "127.0.0.1:0", "-config", "agent.yaml")
	mm := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("MM_BIN"), "mm"), flags...)
	mm.Env = append(os.Environ(), "MM_TOKEN="+token)
	stderr, err := mm.StderrPipe()
	check(t, err)
	check(t, mm.Start())
	t.Cleanup(func() { _ = mm.Wait() }) // The end of the test's context kills it.

	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if address := regexp.MustCompile(`ws://\S+/acp`).FindString(lines.Text()); address != "" {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return server{address, token, mm.Process}
		}
		t.Log(lines.Text())
	}
	t.Fatal("mm did not listen")
	return server{}
}

func (s server) connect(t *testing.T, options ...minime.Option) *minime.Agent {
	t.Helper()
	agent, err := minime.Connect(t.Context(), s.url, s.token, options...)
	check(t, err)
	t.Cleanup(func() { check(t, agent.Close()) })
	return agent
}

func socketURL(s *httptest.Server) string { return strings.Replace(s.URL, "http", "ws", 1) + "/acp" }

func TestConnectThroughATLSProxy(t *testing.T) {
	s := listen(t, `[{text: Hello}]`)
	upstream, err := url.Parse(s.url)
	check(t, err)
	proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream.Host}))
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	s.url = socketURL(proxy)

	_, err = minime.Connect(t.Context(), s.url, s.token)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("an unknown certificate gave %v", err)
	}
	reply, err := s.connect(t, minime.WithHTTPClient(proxy.Client())).Run(t.Context(), "Hi")
	check(t, err)
	equal(t, reply.Text, "Hello")
}

func TestConnectNamesTheCauseAndNoSecret(t *testing.T) {
	s := listen(t, `[]`)
	redirecting := httptest.NewServer(http.RedirectHandler(s.url, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	hangingUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangingUp.Close()

	for saying, c := range map[string]struct{ url, token string }{
		"token was refused": {s.url, "hush"},
		"307":               {socketURL(redirecting), s.token},
		"EOF":               {socketURL(hangingUp) + "?key=hush", s.token},
		"ws://host/path":    {redirecting.URL + "?key=hush", s.token},
	} {
		_, err := minime.Connect(t.Context(), c.url, c.token)
		fails(t, err, minime.ErrStart, saying)
		equal(t, strings.Contains(err.Error(), "hush"), false)
	}
}

func TestADroppedConnectionFailsPendingAndLaterCalls(t *testing.T) {
	s := listen(t, `[`+countForEver+`]`)
	agent := s.connect(t)
	turn := agent.Stream(t.Context(), "Count")
	awaitText(turn, func() { check(t, s.process.Kill()) })
	_, err := turn.Wait()
	fails(t, err, minime.ErrExited, "")
	_, err = agent.NewSession(t.Context())
	fails(t, err, minime.ErrExited, "")
}
