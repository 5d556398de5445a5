package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/testscript"
)

// patience bounds what should happen soon, on a machine that may be very busy.
const patience = 90 * time.Second

// retry calls try until it succeeds or limit has passed, and returns its last error.
func retry(limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(500 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func exits(ts *testscript.TestScript, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func eventually(ts *testscript.TestScript, args []string) {
	pattern := ""
	if len(args) > 2 && args[0] == "-stdout" {
		pattern, args = args[1], args[2:]
	}
	want, err := regexp.Compile("(?m)" + pattern)
	ts.Check(err)
	wantFailure := len(args) > 1 && args[0] == "!"
	if wantFailure {
		args = args[1:]
	}
	ts.Check(retry(patience, func() error {
		err := ts.Exec(args[0], args[1:]...)
		var exit *exec.ExitError
		switch {
		case wantFailure && err == nil:
			return errors.New("the command still succeeds")
		case err != nil && (!wantFailure || !errors.As(err, &exit)):
			return err
		case !want.MatchString(ts.ReadFile("stdout")):
			return fmt.Errorf("stdout has no match for %#q", pattern)
		}
		return nil
	}))
}

// jsonValue compares the value at a dotted path. A last element of # stands for an array's length.
func jsonValue(ts *testscript.TestScript, args []string) {
	value := json.RawMessage(ts.ReadFile(args[0]))
	for key := range strings.SplitSeq(args[1], ".") {
		var array []json.RawMessage
		var object map[string]json.RawMessage
		index, err := strconv.Atoi(key)
		switch {
		case json.Unmarshal(value, &array) == nil && array != nil && key == "#":
			value = []byte(strconv.Itoa(len(array)))
		case err == nil && index >= 0 && index < len(array):
			value = array[index]
		case json.Unmarshal(value, &object) == nil && object[key] != nil:
			value = object[key]
		default:
			ts.Fatalf("no %q in %s", key, value)
		}
	}
	got := string(value)
	if strings.HasPrefix(got, `"`) {
		ts.Check(json.Unmarshal(value, &got))
	}
	if got != args[2] {
		ts.Fatalf("%s is %q, want %q", args[1], got, args[2])
	}
}

// randFile writes incompressible bytes, seeded by the file's base name.
func randFile(ts *testscript.TestScript, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	path, data := ts.MkAbs(args[0]), make([]byte, size)
	_, err = rand.NewChaCha8(sha256.Sum256([]byte(filepath.Base(path)))).Read(data)
	ts.Check(err)
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	ts.Check(os.WriteFile(path, data, 0o644))
}

// lockFile holds a file's lock, as bbolt takes it, until the script ends.
func lockFile(ts *testscript.TestScript, args []string) {
	lock := flock.New(ts.MkAbs(args[0]), flock.SetFlag(os.O_RDWR))
	ts.Check(lock.Lock())
	ts.Defer(func() { _ = lock.Close() })
}

// deadEnd sets a variable to a loopback address that refuses connections. It is
// the near end of an open connection, so no other program can come to listen there.
func deadEnd(ts *testscript.TestScript, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	ts.Check(err)
	ts.Defer(func() { _ = conn.Close() })
	ts.Setenv(args[0], conn.LocalAddr().String())
}
