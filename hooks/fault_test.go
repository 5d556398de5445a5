package hooks

import (
	"slices"
	"strings"
	"testing"
)

func newConversation(host Host) *conversation {
	return &conversation{
		name: "demo", limits: defaultLimits, host: host, log: programLog{host: host},
		input: make(chan []byte, defaultLimits.effects),
	}
}

// A native program that is refused memory dies this way only now and then, so TestRuntimes can't be relied on to meet it.
func TestSegmentationFaults(t *testing.T) {
	for frame, want := range map[string]string{
		"runtime.(*spanQueue).tryDrain(0x64700000400?, 0x43a165?, 0x635548?)": "ran out of memory",
		"runtime.memmove()": "panicked",
	} {
		c := newConversation(new(notes))
		c.log.write([]byte("SIGSEGV: segmentation violation\nPC=0x4319dd m=3 sigcode=1 addr=0x0\n\ngoroutine 0 [idle]:\n" + frame +
			"\n\tfile.go:520\n\ngoroutine 1 [runnable]:\nmain.main()\n\tmain.go:93\n\nrax 0x0\nrbx 0x0\nrip 0x4319dd\ncs 0x33\nfs 0x0\ngs 0x0\n"))
		wantError(t, c.explainExit(exitError("exit status 2")), want, "SIGSEGV", "main.main")
	}
}

func TestTextIsRedactedBeforeItIsClipped(t *testing.T) {
	const secret, leak = "hunter2\x01-correct-horse", "hunter2"
	// across returns text in which a limit falls just after the secret's first part.
	across := func(limit int) string { return strings.Repeat(".", limit-len(leak)) + secret }
	logThenExit := func(pieces ...string) func(*conversation) error {
		return func(c *conversation) error {
			for _, piece := range pieces {
				must(t, c.readStderr([]byte(piece)))
			}
			return c.explainExit(nil)
		}
	}
	for name, fail := range map[string]func(*conversation) error{
		"log line":           logThenExit(across(maxLogLineBytes) + "\n"),
		"log line in pieces": logThenExit(leak, strings.TrimPrefix(secret, leak)+"\n"),
		"log tail":           logThenExit(across(tailLineRunes) + "\n"),
		"unfinished line":    logThenExit(across(tailLineRunes)),
		"junk":               func(c *conversation) error { return c.readStdout([]byte(across(junkRunes) + "\n")) },
		"unfinished junk": func(c *conversation) error {
			must(t, c.readStdout([]byte(across(junkRunes))))
			return c.explainExit(nil)
		},
		"trap": func(c *conversation) error {
			return c.explainExit(exitError(across(tailLineRunes) + "\nwasm stack trace:"))
		},
	} {
		host := &loggingHost{secret: secret}
		err := fail(newConversation(host))
		wantError(t, err, "the program of demo")
		shown := strings.Join(append(host.log, err.Error()), "\n")
		if strings.Contains(shown, leak) || !strings.Contains(shown, "***") {
			t.Errorf("%s: the secret is not masked in %q", name, strings.ReplaceAll(shown, ".", ""))
		}
	}
}

func TestSecretLearnedAfterItWasLoggedIsRedactedInTheTail(t *testing.T) {
	host := &loggingHost{}
	c := newConversation(host)
	must(t, c.readStderr([]byte(strings.Repeat(".", tailLineRunes-4)+"hunter2\n")))
	host.secret = "hunter2"
	wantError(t, c.explainExit(nil), ".***\n")
}

func TestLineCutByTheLogLimitIsDropped(t *testing.T) {
	host := &loggingHost{secret: "hunter2"}
	c := newConversation(host)
	c.limits.logBytes = len("first\nhunt")
	must(t, c.readStderr([]byte("first\nhunt")))
	err := c.readStderr([]byte("er2\n"))
	wantError(t, err, "to its log", "first")
	if strings.Contains(err.Error(), "hunt") || !slices.Equal(host.log, []string{"first"}) {
		t.Errorf("the log is %q, and the error %q", host.log, err)
	}
}

func TestLongLogLineIsClipped(t *testing.T) {
	host := &loggingHost{}
	must(t, newConversation(host).readStderr([]byte(strings.Repeat("a", 3*maxLogLineBytes)+"\nnext\n")))
	if !slices.Equal(host.log, []string{strings.Repeat("a", maxLogLineBytes), "next"}) {
		t.Errorf("the log is %.20q", host.log)
	}
}
