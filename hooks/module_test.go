package hooks

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"kpkg.dev/kpkg/hooks/confine"
	"kpkg.dev/kpkg/hooks/confine/wasmtest"
)

func wantRefusal(t *testing.T, module, want string) {
	t.Helper()
	var err error
	allocated := wasmtest.AllocatedBy(func() { _, err = newRunner(t, "").Describe(t.Context(), programOf(module)) })
	wantError(t, err, "is not a WASI module", want)
	if err != nil && strings.Contains(err.Error(), "\n") {
		t.Errorf("the error is not one line: %v", err)
	}
	if allocated > uint64(4<<20+8*len(module)) {
		t.Errorf("refusing %d bytes took %d", len(module), allocated)
	}
}

func TestMalformedModulesGetOneLine(t *testing.T) {
	for name, c := range wasmtest.Malformed {
		t.Run(name, func(t *testing.T) { wantRefusal(t, c.Module, c.Want) })
	}
}

func TestModulePastALimitGetsItsOwnAdvice(t *testing.T) {
	wantRefusal(t, wasmtest.Command(1, 5_001, "").String(), "more than the limit of 5000 locals in a function; make it smaller")
}

func TestAmplifiersAreRefusedOrInterpreted(t *testing.T) {
	refused := map[string]string{"functions with many locals": "locals in all", "calls with many results": "operands"}
	for name, build := range wasmtest.Amplifiers {
		t.Run(name, func(t *testing.T) {
			n := 4_000
			if name == "calls with many parameters" {
				n = 20_000
			}
			module := build(n).String()
			if refused[name] != "" {
				wantRefusal(t, module, refused[name])
				return
			}
			r, p := newRunner(t, t.TempDir()), programOf(module)
			allocated := wasmtest.AllocatedBy(func() {
				m, err := r.module(t.Context(), p)
				must(t, err)
				const largeInput = true // which asks for compiled code
				c, err := m.code(t.Context(), p, largeInput)
				must(t, err)
				if !c.interpreted {
					t.Error("it was compiled")
				}
			})
			if allocated > interpreterAllowance(len(module)) {
				t.Errorf("loading %d bytes took %d", len(module), allocated)
			}
		})
	}
}

func TestOrdinaryProgramsMayBeCompiled(t *testing.T) {
	module, err := wasm.Load(t.Context())
	must(t, err)
	if confined, err := confine.Rewrite(module); err != nil || confined.TooComplex {
		t.Errorf("tooComplex = %v, with the error %v", confined.TooComplex, err)
	} else if !formToCompile(&confined, nil).polls || len(formToCompile(&confined, []int{0}).parts) == 0 {
		t.Error("it would be compiled in a slower form")
	}
}

// everyForm has each kind of immediate, filled with bytes that are no instructions, so that a miscount shows.
var everyForm = wasmtest.Command(1, 1, strings.Join([]string{
	"\x42\xff\xff\xff\xff\xff\xff\xff\xff\xff\x00\x1a",
	"\x43\xff\xff\xff\xff\xfc\x00\x1a", "\x44" + strings.Repeat("\xff", 8) + "\x1a",
	"\x02\x7f\x41\x27\x0b\x40\x00\x3f\x00\x41\x00\x1c\x01\x7f\x04\x00\x05\x0b",
	"\xd0\x70\xd1\x25\x00\x1a", "\x41\x00\x11\x00\x00",
	"\x41\x00\x41\x00\x41\x00\xfc\x0a\x00\x00", "\x41\x00\x41\x00\x41\x00\xfc\x0b\x00",
	"\x41\x00\x41\x00\xfd\x00\x00\x27\xfd\x0c" + strings.Repeat("\xff", 16) + "\xfd\x0d" + strings.Repeat("\x1f", 16),
	"\xfd\xa0\x01\xfd\x54\x00\x27\x06\xfd\x15\x06\x0e\x01\x00\x00",
}, "")).
	With(wasmtest.TableSection, oneTable).
	With(wasmtest.GlobalSection, "\x02\x7c\x00\x44"+strings.Repeat("\xff", 8)+"\x0b\x7b\x00\xfd\x0c"+strings.Repeat("\xff", 16)+"\x0b").
	With(wasmtest.ElementSection, "\x03\x02\x00\x41\x00\x0b\x00\x00\x06\x00\x41\x00\x0b\x70\x00\x07\x70\x01\xd2\x00\x0b").
	With(wasmtest.DataSection, "\x02\x02\x00\x41\x00\x0b\x01\xff\x01\x01\xff").String()

func TestEveryFormIsAccepted(t *testing.T) {
	r, p := newRunner(t, ""), programOf(everyForm)
	m, err := r.module(t.Context(), p)
	must(t, err)
	_, err = m.compile(t.Context(), p, nil)
	must(t, err)
}

// interpreterAllowance is the most that loading a module may allocate, garbage included.
func interpreterAllowance(moduleBytes int) uint64 { return uint64(16<<20 + 1024*moduleBytes) }

// compilerAllowance is the same for compiling: 1 KiB for each unit of the complexity that docs/limits.md allows.
func compilerAllowance(moduleBytes int) uint64 { return 1024 * uint64(2_000_000+16*moduleBytes) }

func FuzzConfine(f *testing.F) {
	f.Add([]byte(recursion))
	f.Add([]byte(everyForm))
	f.Add([]byte(splittable("\x10\x01", "\x03\x40\x0b")))
	for _, c := range wasmtest.Malformed {
		f.Add([]byte(c.Module))
	}
	for _, build := range wasmtest.Amplifiers {
		f.Add([]byte(build(3).String()))
	}
	f.Fuzz(func(t *testing.T, binary []byte) {
		var once confine.Module
		var refusal, invalid error
		allocated := wasmtest.AllocatedBy(func() {
			once, refusal = confine.Rewrite(binary)
			if refusal == nil {
				_, invalid = decode(t.Context(), wazero.NewRuntimeConfigInterpreter(), form{binary: once.Binary}, defaultLimits)
			}
		})
		if allocated > interpreterAllowance(len(binary)) {
			t.Errorf("loading %d bytes took %d", len(binary), allocated)
		}
		if refusal != nil {
			return
		}
		if twice, err := confine.Rewrite(once.Binary); err != nil || !bytes.Equal(once.Binary, twice.Binary) {
			t.Errorf("%x became %x, %v", once.Binary, twice.Binary, err)
		}
		if split := once.Split(); split != nil && invalid == nil {
			for _, division := range []*confine.Division{split.Whole(), split.ByFunction(), split.Around([]int{0})} {
				m := module{limits: defaultLimits}
				if _, err := m.compileAll(t.Context(), wazero.NewRuntimeConfigInterpreter(), formOf(division)); err != nil {
					t.Errorf("splitting made a valid module invalid: %v", err)
				}
			}
		}
		if invalid != nil || once.TooComplex {
			return
		}
		// As in a real run there are several workers, whose panic nothing could recover.
		ctx := experimental.WithCompilationWorkers(t.Context(), 2)
		allocated = wasmtest.AllocatedBy(func() { _, _ = decode(ctx, wazero.NewRuntimeConfig(), formToCompile(&once, nil), defaultLimits) })
		if allocated > compilerAllowance(len(binary)) {
			t.Errorf("compiling %d bytes took %d", len(binary), allocated)
		}
	})
}
