// Package confine checks a WebAssembly module against kpkg's limits, and rewrites it so that
// wazero can bound and stop it, and need decode only the functions that run. It does no I/O and runs nothing. It is not for import.
package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const maxTableEntries = 1 << 20

// Module is a rewritten module. It behaves like the original, within bounds that wazero can enforce.
type Module struct {
	Binary []byte
	// TooComplex says that it may be interpreted, but must not be compiled.
	TooComplex bool

	inspection inspection
}

// Rewrite bounds a module's tables and adds loops to its recursive functions, because wazero
// limits only linear memory, and checks for cancellation only at a loop. It refuses a module
// that is malformed, or past a limit; the latter with a [LimitError].
func Rewrite(module []byte) (Module, error) {
	in, err := inspect(module)
	if err != nil {
		return Module{}, err
	}
	out := append(make([]byte, 0, len(module)+len(module)/8), wasmHeader...)
	countsData := false
	for r := (wasmReader{rest: module[len(wasmHeader):]}); len(r.rest) > 0; {
		id, section := r.take(1)[0], wasmReader{rest: r.take(r.length())}
		if id == customSection { // names and debugging data, which no message shows
			continue
		}
		// The size is known afterwards, so it is written in its longest form.
		out = append(out, id, 0x80, 0x80, 0x80, 0x80, 0)
		start := len(out)
		switch id {
		case tableSection:
			out = section.boundTables(out)
		case codeSection:
			out = section.addLoops(out)
		case dataSection:
			// With a count, code may refer to a data segment by its number.
			if countsData {
				out = append(out, section.rest...)
			} else {
				out = appendJoinedData(out, section)
			}
		default:
			out = append(out, section.rest...)
			countsData = countsData || id == dataCountSection
		}
		if section.err != nil {
			return Module{}, section.err
		}
		for i := range 5 {
			out[start-5+i] |= byte((len(out)-start)>>(7*i)) & 0x7f
		}
	}
	return Module{out, in.tooComplex, in}, nil
}

// MayCompile reports whether a module is within the limits, those on complexity too.
func MayCompile(module []byte) bool {
	in, err := inspect(module)
	return err == nil && !in.tooComplex
}

// boundTables appends the table section, with a maximum for each table.
func (r *wasmReader) boundTables(out []byte) []byte {
	tables := r.count(limitTables)
	out = append(out, byte(tables))
	for range tables {
		kind, hasMax, least, most := r.number(), r.number(), r.number(), uint64(maxTableEntries)
		if hasMax != 0 {
			most = min(most, r.number())
		}
		switch {
		case kind != typeFuncref && kind != typeExternref, hasMax > 1:
			r.fail(errors.New("a table of it is not one of WebAssembly 2.0"))
		case least > maxTableEntries:
			r.fail(fmt.Errorf("a table of it is larger than the limit of %d entries", maxTableEntries))
		}
		out = binary.AppendUvarint(binary.AppendUvarint(append(out, byte(kind), 1), least), most)
	}
	return append(out, r.rest...)
}

// addLoops appends the code section, with an empty loop at the start of each function that could recurse without meeting one.
func (r *wasmReader) addLoops(out []byte) []byte {
	functions := r.length()
	out = binary.AppendUvarint(out, uint64(functions))
	for range functions {
		body := r.take(r.length())
		code := wasmReader{rest: body}
		for range code.length() {
			code.number() // how many locals
			code.byte()   // their type
		}
		var loop []byte
		// An operand may look like a call, which only costs a needless loop.
		mayCall := slices.Contains(code.rest, opCall) || slices.Contains(code.rest, opCallIndirect)
		if mayCall && !startsWithLoop(code) {
			loop = []byte{opLoop, noResult, opEnd}
		}
		out = binary.AppendUvarint(out, uint64(len(body)+len(loop)))
		out = append(append(append(out, body[:len(body)-len(code.rest)]...), loop...), code.rest...)
	}
	return append(out, r.rest...)
}

// startsWithLoop reports whether only blocks and moves of variables come before a loop, as in most of Go's functions.
func startsWithLoop(code wasmReader) bool {
	for len(code.rest) > 0 {
		op := code.take(1)[0]
		movesVariable := opLocalGet <= op && op <= opGlobalSet
		if op != opBlock && !movesVariable {
			return op == opLoop
		}
		code.number()
	}
	return false
}
