package hooks

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
)

const fourBillion = "\xff\xff\xff\xff\x0f"

// small returns a sound module with one section put in or replaced.
func small(id byte, content string) string { return command(1, 0, "").with(id, content).String() }

func withCode(code string) string { return command(1, 0, code).String() }

// malformed holds modules that claim far more than they have, with what each is told.
var malformed = map[string]struct{ module, want string }{
	"section":             {wasmHeader + "\x01" + fourBillion, "cut short"},
	"types":               {small(typeSection, fourBillion), "cut short"},
	"parameters":          {wasmHeader + "\x01" + sized("\x01\x60"+fourBillion), "cut short"},
	"results":             {small(typeSection, "\x01\x60\x00"+fourBillion), "cut short"},
	"group of types":      {small(typeSection, "\x01\x4e\x01\x60"+fourBillion), "type 0x4e"},
	"typed reference":     {small(typeSection, "\x01\x60\x01\x63\x00"+fourBillion), "type 0x63"},
	"imports":             {small(importSection, fourBillion), "cut short"},
	"import's module":     {small(importSection, "\x01"+fourBillion), "cut short"},
	"import's name":       {small(importSection, "\x01\x00"+fourBillion), "cut short"},
	"imported table":      {small(importSection, "\x01\x01a\x01b\x01\x70\x00"+fourBillion), "not a function"},
	"functions":           {small(functionSection, fourBillion), "cut short"},
	"tables":              {small(tableSection, fourBillion), "cut short"},
	"table":               {small(tableSection, "\x01\x70\x00"+fourBillion), "limit of 1048576 entries"},
	"memories":            {small(memorySection, fourBillion), "cut short"},
	"memory":              {small(memorySection, "\x01\x00"+fourBillion), "over limit"},
	"tags":                {small(13, fourBillion), "section 0xd"},
	"globals":             {small(globalSection, fourBillion), "cut short"},
	"exports":             {small(exportSection, fourBillion), "cut short"},
	"export's name":       {small(exportSection, "\x01"+fourBillion), "cut short"},
	"element segments":    {small(elementSection, fourBillion), "cut short"},
	"elements":            {small(elementSection, "\x01\x00\x41\x00\x0b"+fourBillion), "cut short"},
	"element expressions": {small(elementSection, "\x01\x05\x70"+fourBillion), "cut short"},
	"bodies":              {small(codeSection, fourBillion), "cut short"},
	"body":                {small(codeSection, "\x01"+fourBillion), "cut short"},
	"groups of locals":    {small(codeSection, "\x01"+sized(fourBillion)), "cut short"},
	"locals":              {small(codeSection, "\x01"+sized("\x01"+fourBillion+"\x7f\x0b")), "limit of 5000 locals"},
	"hidden locals":       {small(codeSection, "\x01"+sized("\x02\x01\x63\x00"+fourBillion+"\x7f\x0b")), "type 0x63"},
	"table of branches":   {withCode("\x41\x00\x0e" + fourBillion), "cut short"},
	"data segments":       {small(dataSection, fourBillion), "cut short"},
	"data":                {small(dataSection, "\x01\x00\x41\x00\x0b"+fourBillion), "cut short"},
	"passive data":        {small(dataSection, "\x01\x01"+fourBillion), "cut short"},
	"count of data":       {wasmHeader + "\x0c" + sized(fourBillion), "data count"},
	"custom section":      {wasmHeader + "\x00" + sized(fourBillion), "exports no _start"},
	"names":               {wasmHeader + "\x00" + sized("\x04name\x01"+sized(fourBillion)), "exports no _start"},
	"repeated section":    {wasmHeader + "\x01\x01\x00\x01\x01\x00", "section 1 twice"},
	"overlong section":    {small(typeSection, "\x01"+emptyType+fourBillion), "longer than its content"},
}

// allocatedBy counts the bytes that all goroutines allocate during work.
func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func wantRefusal(t *testing.T, module, want string) {
	t.Helper()
	var err error
	allocated := allocatedBy(func() { _, err = newRunner(t, "").Describe(t.Context(), programOf(module)) })
	wantError(t, err, "is not a WASI module", want)
	if err != nil && strings.Contains(err.Error(), "\n") {
		t.Errorf("the error is not one line: %v", err)
	}
	if allocated > uint64(4<<20+8*len(module)) {
		t.Errorf("refusing %d bytes took %d", len(module), allocated)
	}
}

func TestMalformedModulesGetOneLine(t *testing.T) {
	for name, c := range malformed {
		t.Run(name, func(t *testing.T) { wantRefusal(t, c.module, c.want) })
	}
}

func TestLimitsOnModules(t *testing.T) {
	for limit, build := range map[moduleLimit]func(n int) string{
		limitTypes:     func(n int) string { return small(typeSection, vector(n, emptyType)) },
		limitSignature: func(n int) string { return small(typeSection, "\x02"+emptyType+"\x60\x00"+vector(n, "\x7f")) },
		limitImports:   func(n int) string { return small(importSection, vector(n, "\x01a\x01b\x00\x00")) },
		limitExports:   func(n int) string { return small(exportSection, vector(n, "\x01a\x00\x00")) },
		limitName:      func(n int) string { return small(exportSection, "\x01"+vector(n, "a")+"\x00\x00") },
		limitFunctions: func(n int) string { return command(n, 0, "").String() },
		limitGlobals:   func(n int) string { return small(globalSection, vector(n, mutableGlobal)) },
		limitSegments:  func(n int) string { return small(dataSection, vector(n, "\x01\x00")) },
		limitElements: func(n int) string {
			return small(elementSection, "\x02\x01\x00"+vector(n-1, "\x00")+"\x01\x00"+vector(1, "\x00"))
		},
		limitFunctionBytes: func(n int) string { return withCode(strings.Repeat("\x01", n-4)) },
		limitLocals:        func(n int) string { return command(1, n, "").String() },
		limitOperands:      func(n int) string { return withCode(strings.Repeat("\x41\x00", n) + "\x00") },
	} {
		t.Run(limit.what, func(t *testing.T) {
			if _, err := inspect([]byte(build(limit.most))); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			wantRefusal(t, build(limit.most+1), limit.Error())
		})
	}
	wantRefusal(t, command(17, 0, strings.Repeat("\x01", 2_000_000)).String(), limitCodeBytes.Error())
	wantRefusal(t, withCode("\xd2\x00\x1a"), "ref.func")
}

func TestAmplifiersAreRefusedOrInterpreted(t *testing.T) {
	refused := map[string]string{"functions with many locals": "locals in all", "calls with many results": "operands"}
	for name, build := range amplifiers {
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
			allocated := allocatedBy(func() {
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
	if in, err := inspect(module); err != nil || in.tooComplex {
		t.Errorf("tooComplex = %v, with the error %v", in.tooComplex, err)
	}
}

// everyForm has each kind of immediate, filled with bytes that are no instructions, so that a miscount shows.
var everyForm = command(1, 1, strings.Join([]string{
	"\x42\xff\xff\xff\xff\xff\xff\xff\xff\xff\x00\x1a",
	"\x43\xff\xff\xff\xff\xfc\x00\x1a", "\x44" + strings.Repeat("\xff", 8) + "\x1a",
	"\x02\x7f\x41\x27\x0b\x40\x00\x3f\x00\x41\x00\x1c\x01\x7f\x04\x00\x05\x0b",
	"\xd0\x70\xd1\x25\x00\x1a", "\x41\x00\x11\x00\x00",
	"\x41\x00\x41\x00\x41\x00\xfc\x0a\x00\x00", "\x41\x00\x41\x00\x41\x00\xfc\x0b\x00",
	"\x41\x00\x41\x00\xfd\x00\x00\x27\xfd\x0c" + strings.Repeat("\xff", 16) + "\xfd\x0d" + strings.Repeat("\x1f", 16),
	"\xfd\xa0\x01\xfd\x54\x00\x27\x06\xfd\x15\x06\x0e\x01\x00\x00",
}, "")).
	with(tableSection, oneTable).
	with(globalSection, "\x02\x7c\x00\x44"+strings.Repeat("\xff", 8)+"\x0b\x7b\x00\xfd\x0c"+strings.Repeat("\xff", 16)+"\x0b").
	with(elementSection, "\x03\x02\x00\x41\x00\x0b\x00\x00\x06\x00\x41\x00\x0b\x70\x00\x07\x70\x01\xd2\x00\x0b").
	with(dataSection, "\x02\x02\x00\x41\x00\x0b\x01\xff\x01\x01\xff").String()

func TestEveryFormIsAccepted(t *testing.T) {
	r, p := newRunner(t, ""), programOf(everyForm)
	m, err := r.module(t.Context(), p)
	must(t, err)
	_, err = m.compile(t.Context(), p)
	must(t, err)
}

// interpreterAllowance is the most that loading a module may allocate, garbage included.
func interpreterAllowance(moduleBytes int) uint64 { return uint64(16<<20 + 1024*moduleBytes) }

func FuzzConfine(f *testing.F) {
	f.Add([]byte(recursion))
	f.Add([]byte(everyForm))
	for _, c := range malformed {
		f.Add([]byte(c.module))
	}
	for _, build := range amplifiers {
		f.Add([]byte(build(3).String()))
	}
	f.Fuzz(func(t *testing.T, binary []byte) {
		m := &module{limits: defaultLimits}
		var once confined
		var refusal, invalid error
		allocated := allocatedBy(func() {
			once, refusal = confine(binary)
			if refusal == nil {
				_, invalid = m.decode(t.Context(), wazero.NewRuntimeConfigInterpreter(), once.binary)
			}
		})
		if allocated > interpreterAllowance(len(binary)) {
			t.Errorf("loading %d bytes took %d", len(binary), allocated)
		}
		if refusal != nil {
			return
		}
		if twice, err := confine(once.binary); err != nil || !bytes.Equal(once.binary, twice.binary) {
			t.Errorf("%x became %x, %v", once.binary, twice.binary, err)
		}
		if invalid != nil || once.tooComplex {
			return
		}
		// As in a real run there are several workers, whose panic nothing could recover.
		ctx := experimental.WithCompilationWorkers(t.Context(), 2)
		allocated = allocatedBy(func() { _, _ = m.decode(ctx, wazero.NewRuntimeConfig(), once.binary) })
		if allocated > 1024*uint64(maxFunctionComplexity+complexityPerByte*len(binary)) {
			t.Errorf("compiling %d bytes took %d", len(binary), allocated)
		}
	})
}
