package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
	"github.com/rogpeppe/go-internal/testscript"
)

const terminalPatience = 90 * time.Second

type terminalKey struct{}

// terminal is a program with a pty for all of its streams, and an emulator that shows what a person would see.
type terminal struct {
	program  *exec.Cmd
	keyboard *os.File
	screen   vt10x.Terminal
	// raw may be read once ended is closed.
	raw   bytes.Buffer
	ended chan struct{}
}

func useTerminal(ts *testscript.TestScript, neg bool, args []string) {
	t := ts.Value(terminalKey{}).(*terminal)
	if neg || len(args) < 2 || args[0] != "start" && t.program == nil {
		ts.Fatalf("usage: terminal start COLSxROWS PROGRAM [ARG...], and then await REGEXP, type TEXT, resize COLSxROWS or exit CODE")
	}
	switch args[0] {
	case "start":
		t.start(ts, windowSize(ts, args[1]), args[2], args[3:])
	case "await":
		t.await(ts, args[1])
	case "type":
		keys, err := strconv.Unquote(`"` + args[1] + `"`)
		ts.Check(err)
		_, err = t.keyboard.WriteString(keys)
		ts.Check(err)
	case "resize":
		size := windowSize(ts, args[1])
		t.screen.Resize(int(size.Cols), int(size.Rows))
		ts.Check(pty.Setsize(t.keyboard, size))
	case "exit":
		select {
		case <-t.ended:
		case <-time.After(terminalPatience):
			ts.Fatalf("the program hasn't ended, and shows:\n%s", t.text())
		}
		fmt.Fprint(ts.Stdout(), t.text())
		fmt.Fprint(ts.Stderr(), t.raw.String())
		if code := strconv.Itoa(t.program.ProcessState.ExitCode()); code != args[1] {
			ts.Fatalf("the exit code is %s, not %s", code, args[1])
		}
	default:
		ts.Fatalf("terminal has no %q", args[0])
	}
}

func windowSize(ts *testscript.TestScript, text string) *pty.Winsize {
	var size pty.Winsize
	_, err := fmt.Sscanf(text, "%dx%d", &size.Cols, &size.Rows)
	ts.Check(err)
	return &size
}

func (t *terminal) start(ts *testscript.TestScript, size *pty.Winsize, name string, args []string) {
	program := exec.Command(filepath.Join(ts.Getenv("PATH"), name), args...)
	program.Dir = ts.MkAbs(".")
	for _, name := range strings.Fields("PATH HOME KPKG_HOME KUBECONFIG TERM NO_COLOR") {
		program.Env = append(program.Env, name+"="+ts.Getenv(name))
	}
	keyboard, err := pty.StartWithSize(program, size)
	ts.Check(err)
	ended := make(chan struct{})
	*t = terminal{program: program, keyboard: keyboard, screen: vt10x.New(vt10x.WithSize(int(size.Cols), int(size.Rows))), ended: ended}
	go func() {
		defer close(ended)
		// Parse, unlike Write, copes with a character that is split between two reads.
		output := bufio.NewReader(io.TeeReader(keyboard, &t.raw))
		for t.screen.Parse(output) == nil {
		}
		_ = program.Wait() // exit checks the code
	}()
	ts.Defer(func() {
		_ = program.Process.Kill() // it has usually ended
		<-ended
		_ = keyboard.Close() // nothing is buffered
	})
}

func (t *terminal) text() string {
	var text strings.Builder
	for line := range strings.Lines(t.screen.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return strings.TrimRight(text.String(), "\n") + "\n"
}

func (t *terminal) await(ts *testscript.TestScript, pattern string) {
	want, err := regexp.Compile("(?m)" + pattern)
	ts.Check(err)
	for deadline := time.Now().Add(terminalPatience); !want.MatchString(t.text()); {
		select {
		case <-t.ended:
			deadline = time.Time{}
		case <-time.After(20 * time.Millisecond):
		}
		if time.Now().After(deadline) && !want.MatchString(t.text()) {
			ts.Fatalf("the screen never matched %s, and shows:\n%s", pattern, t.text())
		}
	}
}
