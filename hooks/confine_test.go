package hooks

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/hooks/confine/wasmtest"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
)

// assemble returns a module of a table section, a _start and a function that takes an i32.
func assemble(tables, start, other string) string {
	return wasmtest.Header + "\x01" + wasmtest.Sized("\x02\x60\x00\x00\x60\x01\x7f\x00") + "\x03" + wasmtest.Sized("\x02\x00\x01") + "\x04" + wasmtest.Sized(tables) +
		"\x07" + wasmtest.Sized("\x01\x06_start\x00\x00") + "\x0a" + wasmtest.Sized("\x02"+wasmtest.Sized("\x00"+start+"\x0b")+wasmtest.Sized("\x00"+other+"\x0b"))
}

func programOf(module string) Program {
	return Program{Name: "demo", Load: func(context.Context) ([]byte, error) { return []byte(module), nil }}
}

const oneTable = "\x01\x70\x00\x00"

// recursion calls f(63), where f(n) calls f(n-1) twice unless n is 0.
var recursion = assemble(oneTable, "\x41\x3f\x10\x01", "\x20\x00\x04\x40"+strings.Repeat("\x20\x00\x41\x01\x6b\x10\x01", 2)+"\x0b")

func TestRecursionIsStopped(t *testing.T) {
	for _, compiled := range []bool{false, true} {
		r, p := newRunner(t, ""), programOf(recursion)
		m, err := r.module(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		c, err := m.code(t.Context(), p, compiled)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := c.run(ctx, p.Name, newSandboxIO(ctx, streams{meter: new(meter)}, newPast())); !errors.Is(err, errStopped) {
			t.Errorf("compiled = %v: got %v", compiled, err)
		}
		cancel()
	}
}

func TestModulesAreBounded(t *testing.T) {
	// It traps if growing its table by 1<<21 entries fails.
	const grow = "\xd0\x70\x41\x80\x80\x80\x01\xfc\x0f\x00\x41\x7f\x46\x04\x40\x00\x0b"
	for module, want := range map[string]string{
		assemble(oneTable, grow, ""):                               "unreachable",
		assemble("\x01\x70\x00\x80\x80\x80\x01", "", ""):           "larger than the limit of 1048576 entries",
		assemble("\x09"+strings.Repeat("\x70\x00\x00", 9), "", ""): "more than the limit of 8 tables",
	} {
		_, err := newRunner(t, "").Describe(t.Context(), programOf(module))
		wantError(t, err, want)
	}
}

// hear gives a conversation a program's stdout in pieces, and returns the requests that the host got.
func hear(pieces ...string) (requests []protocol.Request, err error) {
	c := newConversation(new(notes))
	c.answer = func(req protocol.Request) (protocol.Reply, error) {
		requests = append(requests, req)
		return protocol.Reply{}, nil
	}
	for _, piece := range pieces {
		err = c.readStdout([]byte(piece))
		if err != nil {
			break
		}
	}
	return requests, err
}

func TestOverlongMessageIsNotDecoded(t *testing.T) {
	_, err := hear(`{"apply":{"objects":[`, strings.Repeat("{},", pkgformat.MaxJSONLength), "{}]}}\n")
	wantError(t, err, "too large a message", "limit of 500000")
}

func FuzzProtocol(f *testing.F) {
	f.Add(`{"note":{"text":"a"}}`+"\r\n"+`{"apply":{"objects":[{},"a: 1"]}}`+"\n{}\n", `{"done":{}}`+"\njunk")
	f.Add(`{"facts":{},"get":`, "{}}\nnull\n\x1b\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		whole, wholeErr := hear(first + second)
		split, splitErr := hear(first, second)
		if len(whole) != len(split) || (wholeErr == nil) != (splitErr == nil) {
			t.Errorf("whole: %v, %v; split: %v, %v", whole, wholeErr, split, splitErr)
		}
		if wholeErr != nil {
			wantError(t, wholeErr, "the program of demo")
		}
		for _, req := range whole {
			if countEffects(&req) != 1 || req.Done != nil {
				t.Errorf("the host got %+v", req)
			}
		}
	})
}
