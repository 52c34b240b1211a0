package minime

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/minime/internal/jsonrpc"
)

const (
	stderrTail     = 8 << 10
	terminateAfter = 5 * time.Second
	killAfter      = 2 * time.Second
	// drainFor is how long to read on after the exit, when a grandchild holds a pipe open.
	drainFor = time.Second
)

// A process is the transport to a child: one message a line on its stdin and stdout.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Reader
	stop   func()
	exited chan struct{}
	exit   *ExitError    // Set before exited is closed.
	waited time.Duration // For stdout, since the exit.
}

func startProcess(command []string, c *config) (Transport, error) {
	if len(command) == 0 {
		return nil, errors.New("the command is empty")
	}
	// Unlike that of StdoutPipe, this pipe can be read to its end after the exit.
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()

	stderr := &tail{copyTo: c.stderr}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.env, childEnd, stderr, drainFor
	cmd.SysProcAttr = ownGroup() // So that the agent outlives a Ctrl-C that the program handles.
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		if command[0] == "mm" && errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%w; install it, or set MM_BIN", err)
		}
		return nil, fmt.Errorf("cannot start the agent: %w", err)
	}

	p := &process{cmd: cmd, stdin: stdin, stdout: stdout, exited: make(chan struct{})}
	p.lines = bufio.NewReaderSize(p, 64<<10)
	p.stop = sync.OnceFunc(p.shutDown)
	go func() {
		err := cmd.Wait()
		if err == nil || errors.Is(err, exec.ErrWaitDelay) {
			err = errors.New(cmd.ProcessState.String())
		}
		p.exit = &ExitError{Status: cmd.ProcessState.ExitCode(), Stderr: stderr.String(), Err: err}
		_ = stdout.SetReadDeadline(time.Now().Add(drainFor)) // Without deadlines, EOF has to do.
		close(p.exited)
	}()
	return p, nil
}

func (p *process) Send(message []byte) error {
	_, err := p.stdin.Write(append(message, '\n'))
	return err
}

func (p *process) Receive() ([]byte, error) {
	var line []byte
	for {
		part, err := p.lines.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > jsonrpc.MaxMessage+len("\r\n"):
			p.stdout.Close()
			return nil, errOversized
		case err == nil:
			return line, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			p.stop() // An agent without stdout is of no use, and its exit says more than EOF does.
			return nil, p.exit
		}
	}
}

// Read reads stdout. After the exit only time spent waiting counts against drainFor, so that a
// slow consumer still gets all that the agent wrote.
func (p *process) Read(buffer []byte) (int, error) {
	select {
	case <-p.exited:
		began := time.Now()
		_ = p.stdout.SetReadDeadline(began.Add(drainFor - p.waited))
		defer func() { p.waited += time.Since(began) }()
	default:
	}
	return p.stdout.Read(buffer)
}

func (p *process) Close() error {
	p.stop()
	p.stdout.Close()
	return nil
}

func (p *process) shutDown() {
	p.stdin.Close()
	if p.exitsWithin(terminateAfter) {
		return
	}
	signalGroup(p.cmd.Process, syscall.SIGTERM)
	if p.exitsWithin(killAfter) {
		return
	}
	signalGroup(p.cmd.Process, syscall.SIGKILL)
	<-p.exited
}

func (p *process) exitsWithin(patience time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// A tail keeps the end of what is written to it. It never fails, so that stderr is always drained.
type tail struct {
	copyTo io.Writer
	kept   []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(0, len(t.kept)-stderrTail):]
	if t.copyTo != nil {
		_, _ = t.copyTo.Write(data)
	}
	return len(data), nil
}

func (t *tail) String() string { return strings.ToValidUTF8(string(t.kept), "\uFFFD") }
