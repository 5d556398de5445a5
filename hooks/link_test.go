package hooks

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/hooks/confine"
	"kpkg.dev/kpkg/hooks/confine/wasmtest"
)

// splittable returns a module of a _start and another function, which is in both slots of its table.
func splittable(start, other string) string {
	return wasmtest.Command(2, 1, "").
		With(wasmtest.TableSection, "\x01\x70\x00\x02").
		With(wasmtest.GlobalSection, wasmtest.Vector(1, wasmtest.MutableGlobal)).
		With(wasmtest.ElementSection, "\x01\x00\x41\x00\x0b\x02\x01\x01").
		With(wasmtest.CodeSection, "\x02"+wasmtest.Sized("\x00"+start+"\x0b")+wasmtest.Sized("\x00"+other+"\x0b")).String()
}

// eachSplitForm calls test with a way to run the module in each form: interpreted in parts, and as machine code,
// whole or with either function in a part.
func eachSplitForm(t *testing.T, module string, test func(t *testing.T, run func(context.Context) error)) {
	for name, called := range map[string][]int{"interpreted": nil, "whole": nil, "start in the core": {0}, "start in a part": {1}, "one part": {2}} {
		t.Run(name, func(t *testing.T) {
			r, p := newRunner(t, ""), programOf(module)
			m, err := r.module(t.Context(), p)
			must(t, err)
			confined, err := m.loadConfined(t.Context(), p)
			must(t, err)
			if f := formToCompile(confined, called); !f.polls || len(f.parts) != len(called) {
				t.Fatalf("the module has %d parts, and polls = %t", len(f.parts), f.polls)
			}
			if name != "interpreted" {
				_, err = m.compile(t.Context(), p, called)
				must(t, err)
			}
			c, err := m.code(t.Context(), p, false)
			must(t, err)
			test(t, func(ctx context.Context) error {
				return c.run(ctx, p.Name, newSandboxIO(ctx, streams{meter: new(meter)}, newPast()))
			})
		})
	}
}

func TestSplitCodeSharesStateAcrossEveryKindOfCall(t *testing.T) {
	const (
		count      = "\x23\x00\x41\x01\x6a\x24\x00"
		calls      = "\x41\x00\x11\x00\x00" + "\x10\x01" + "\x41\x01\x11\x00\x00"
		trapUnless = "\x23\x00\x41\x06\x47\x04\x40\x00\x0b" // the count is 6
	)
	eachSplitForm(t, splittable(calls+calls+trapUnless, count), func(t *testing.T, run func(context.Context) error) {
		for range 2 {
			must(t, run(t.Context()))
		}
	})
	eachSplitForm(t, splittable(calls+trapUnless, count), func(t *testing.T, run func(context.Context) error) {
		wantError(t, run(t.Context()), "unreachable")
	})
}

func TestSplitCodeIsStopped(t *testing.T) {
	// It calls itself twice until the global, its depth, is 60.
	const branching = "\x23\x00\x41\x3c\x49\x04\x40" + "\x23\x00\x41\x01\x6a\x24\x00" + "\x10\x01\x10\x01" + "\x23\x00\x41\x01\x6b\x24\x00\x0b"
	for _, endless := range []string{"\x03\x40\x0c\x00\x0b", branching} {
		eachSplitForm(t, splittable("\x10\x01", endless), func(t *testing.T, run func(context.Context) error) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if err := run(ctx); !errors.Is(err, errStopped) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestCodeThatCouldReachTheFuelOrTheCallTableIsNotSplit(t *testing.T) {
	for name, code := range map[string]string{
		"sets the fuel":       "\x41\x00\x24\x01",
		"reads the fuel":      "\x23\x01\x1a",
		"calls by a table":    "\x41\x00\x11\x00\x01",
		"sets a slot":         "\x41\x00\xd0\x70\x26\x00",
		"fills a table":       "\x41\x00\xd0\x70\x41\x01\xfc\x11\x00",
		"drops its own slots": "\xfc\x0d\x00",
	} {
		confined, err := confine.Rewrite([]byte(splittable(code, "")))
		must(t, err)
		if confined.Split() != nil {
			t.Errorf("a module that %s was split", name)
		}
	}
}

func TestInvalidFunctionIsRefusedWhenCalledOrDescribed(t *testing.T) {
	const addsNothing = "\x6a"
	r := newRunner(t, "")
	_, err := r.Run(t.Context(), programOf(splittable("\x10\x01", addsNothing)), mode(""), new(notes))
	wantError(t, err, "is not a WASI module")
	if strings.Contains(err.Error(), "\n") {
		t.Errorf("the error is not one line: %v", err)
	}
	_, err = r.Describe(t.Context(), programOf(splittable("", addsNothing)))
	wantError(t, err, "is not a WASI module")
}

func TestOnlyCalledFunctionsAreDecoded(t *testing.T) {
	r := newRunner(t, "")
	mustRun(t, r, wasm, mode("echo"))
	binary, err := wasm.Load(t.Context())
	must(t, err)
	parts, decodedBytes := r.modules[wasm.Digest].interpreted.Load().parts, 0
	for _, part := range parts.used() {
		decodedBytes += len(parts.binary(part))
	}
	if decodedBytes == 0 || decodedBytes > len(binary)/3 {
		t.Errorf("%d of %d bytes were decoded", decodedBytes, len(binary))
	}
}
