package hooks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	maxTables       = 8
	maxTableEntries = 1 << 20
	maxLocals       = 50_000 // of one function, as in browsers
)

// From the binary format of WebAssembly 2.0.
const (
	wasmHeader = "\x00asm\x01\x00\x00\x00"

	customSection, tableSection, startSection, codeSection, dataSection, dataCountSection = 0, 4, 8, 10, 11, 12

	opBlock, opLoop, opEnd, opCall, opCallIndirect, opLocalGet, opGlobalSet = 0x02, 0x03, 0x0b, 0x10, 0x11, 0x20, 0x24

	noResult = 0x40
)

// confine returns a module that behaves the same, and that wazero's limits hold. Wazero bounds only
// linear memory, heeds cancellation only at a loop, and allocates for any count that a section states.
// What else is wrong with a module is left for wazero to find.
func confine(module []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(module, []byte(wasmHeader))
	if !ok {
		return nil, errors.New("it is not WebAssembly")
	}
	out := append(make([]byte, 0, len(module)+len(module)/8), wasmHeader...)
	countsData := false
	for r := (wasmReader{rest: rest}); len(r.rest) > 0; {
		id, section := r.take(1)[0], wasmReader{rest: r.take(r.length())}
		if r.err != nil {
			return nil, r.err
		}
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
		case startSection, dataCountSection:
			out, countsData = append(out, section.rest...), countsData || id == dataCountSection
		default:
			// With a count, code may refer to a data segment by its number.
			if id == dataSection && !countsData {
				out = appendJoinedData(out, section)
			} else {
				out = append(out, section.rest...)
			}
			section.length()
		}
		if section.err != nil {
			return nil, section.err
		}
		for i := range 5 {
			out[start-5+i] |= byte((len(out)-start)>>(7*i)) & 0x7f
		}
	}
	return out, nil
}

// wasmReader keeps its first error, and reads zeros after it.
type wasmReader struct {
	rest []byte
	err  error
}

var errCutShort = errors.New("a section of it is cut short")

func (r *wasmReader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *wasmReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || size > binary.MaxVarintLen32 {
		r.fail(errCutShort)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// length reads a count of bytes or of items, which can't be more than the bytes that are left.
func (r *wasmReader) length() int {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.fail(errCutShort)
		return 0
	}
	return int(n)
}

func (r *wasmReader) take(n int) []byte {
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// boundTables appends the table section, with a maximum for each table.
func (r *wasmReader) boundTables(out []byte) []byte {
	tables := r.length()
	if tables > maxTables {
		r.fail(fmt.Errorf("it has more than the limit of %d tables", maxTables))
		return out
	}
	out = append(out, byte(tables))
	for range tables {
		kind, hasMax, least, most := r.number(), r.number(), r.number(), uint64(maxTableEntries)
		if hasMax != 0 {
			most = min(most, r.number())
		}
		const funcref, externref = 0x70, 0x6f
		switch {
		case kind != funcref && kind != externref || hasMax > 1:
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
		code, locals := wasmReader{rest: body}, uint64(0)
		for range code.length() {
			if locals += code.number(); locals > maxLocals {
				code.fail(fmt.Errorf("a function of it has more than the limit of %d locals", maxLocals))
			}
			code.number() // their type
		}
		if code.err != nil {
			r.fail(code.err)
			break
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
		if op != opBlock && (op < opLocalGet || op > opGlobalSet) {
			return op == opLoop
		}
		code.number()
	}
	return false
}
