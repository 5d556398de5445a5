package confine

import "encoding/binary"

// The kinds of imports and exports.
const kindFunction, kindTable, kindMemory, kindGlobal = 0, 1, 2, 3

// wasmWriter is WebAssembly under construction. Like append, its methods return the longer slice.
type wasmWriter []byte

func (w wasmWriter) bytes(b ...byte) wasmWriter { return append(w, b...) }
func (w wasmWriter) number(n int) wasmWriter    { return binary.AppendUvarint(w, uint64(n)) }
func (w wasmWriter) sized(b []byte) wasmWriter  { return append(w.number(len(b)), b...) }
func (w wasmWriter) name(s string) wasmWriter   { return append(w.number(len(s)), s...) }

// op writes an instruction with one unsigned immediate.
func (w wasmWriter) op(op byte, immediate int) wasmWriter { return w.bytes(op).number(immediate) }

// constant writes an i32.const of a number that isn't negative.
func (w wasmWriter) constant(n int) wasmWriter {
	w = w.bytes(opI32Const)
	for ; n >= 0x40; n >>= 7 {
		w = append(w, byte(n)|0x80)
	}
	return append(w, byte(n))
}

// section writes a section of count items.
func (w wasmWriter) section(id byte, count int, items []byte) wasmWriter {
	counted := wasmWriter(nil).number(count)
	return w.bytes(id).number(len(counted) + len(items)).bytes(counted...).bytes(items...)
}

// elements writes the start of an active segment, which count numbers of functions must follow.
func (w wasmWriter) elements(table, offset, count int) wasmWriter {
	const namesTable = 2
	return w.bytes(namesTable).number(table).constant(offset).bytes(opEnd, kindFunction).number(count)
}
