package confine

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/confine/wasmtest"
)

func wantRefusal(t *testing.T, module, want string) {
	t.Helper()
	var err error
	allocated := wasmtest.AllocatedBy(func() { _, err = Rewrite([]byte(module)) })
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
	if allocated > uint64(4<<20+8*len(module)) {
		t.Errorf("refusing %d bytes took %d", len(module), allocated)
	}
}

func TestLimitsOnModules(t *testing.T) {
	for limit, build := range map[LimitError]func(n int) string{
		limitTypes: func(n int) string { return wasmtest.Small(typeSection, wasmtest.Vector(n, wasmtest.EmptyType)) },
		limitSignature: func(n int) string {
			return wasmtest.Small(typeSection, "\x02"+wasmtest.EmptyType+"\x60\x00"+wasmtest.Vector(n, "\x7f"))
		},
		limitImports:   func(n int) string { return wasmtest.Small(importSection, wasmtest.Vector(n, "\x01a\x01b\x00\x00")) },
		limitExports:   func(n int) string { return wasmtest.Small(exportSection, wasmtest.Vector(n, "\x01a\x00\x00")) },
		limitName:      func(n int) string { return wasmtest.Small(exportSection, "\x01"+wasmtest.Vector(n, "a")+"\x00\x00") },
		limitFunctions: func(n int) string { return wasmtest.Command(n, 0, "").String() },
		limitGlobals:   func(n int) string { return wasmtest.Small(globalSection, wasmtest.Vector(n, wasmtest.MutableGlobal)) },
		limitSegments:  func(n int) string { return wasmtest.Small(dataSection, wasmtest.Vector(n, "\x01\x00")) },
		limitElements: func(n int) string {
			return wasmtest.Small(elementSection, "\x02\x01\x00"+wasmtest.Vector(n-1, "\x00")+"\x01\x00"+wasmtest.Vector(1, "\x00"))
		},
		limitFunctionBytes: func(n int) string { return wasmtest.WithCode(strings.Repeat("\x01", n-4)) },
		limitLocals:        func(n int) string { return wasmtest.Command(1, n, "").String() },
		limitOperands:      func(n int) string { return wasmtest.WithCode(strings.Repeat("\x41\x00", n) + "\x00") },
	} {
		t.Run(limit.what, func(t *testing.T) {
			if _, err := inspect([]byte(build(limit.most))); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			wantRefusal(t, build(limit.most+1), limit.Error())
		})
	}
	wantRefusal(t, wasmtest.Command(17, 0, strings.Repeat("\x01", 2_000_000)).String(), limitCodeBytes.Error())
	wantRefusal(t, wasmtest.WithCode("\xd2\x00\x1a"), "ref.func")
}
