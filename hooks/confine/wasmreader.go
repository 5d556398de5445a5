package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// From the binary format of WebAssembly 2.0.
const wasmHeader = "\x00asm\x01\x00\x00\x00"

const (
	customSection = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opTypedSelect  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstLoad    = 0x28
	opFirstStore   = 0x36
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMiscPrefix   = 0xfc
	opVectorPrefix = 0xfd
	opVectorConst  = 0x0c // after opVectorPrefix
	opMemoryCopy   = 0x0a // after opMiscPrefix
	opMemoryFill   = 0x0b // after opMiscPrefix
	opI32Eqz       = 0x45
	opI32Sub       = 0x6b

	noResult = 0x40

	typeFunction, typeExternref, typeFuncref, typeV128, typeI32 = 0x60, 0x6f, 0x70, 0x7b, 0x7f
)

// wasmReader keeps its first error, and reads zeros after it.
type wasmReader struct {
	rest []byte
	err  error
}

var errCutShort = errors.New("a section of it is cut short")

func (r *wasmReader) fail(err error) {
	r.rest = nil
	if r.err == nil {
		r.err = err
	}
}

// unknown fails for something that wazero would refuse, or might read in another way than this reader.
func (r *wasmReader) unknown(what string, code uint64) {
	r.fail(fmt.Errorf("it has the %s %#x, which is not of WebAssembly 2.0", what, code))
}

func (r *wasmReader) byte() byte {
	if len(r.rest) == 0 {
		r.fail(errCutShort)
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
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

// skipNumber passes a number of any width, signed or not.
func (r *wasmReader) skipNumber() {
	for r.byte() >= 0x80 {
	}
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

// count reads a length that has a limit.
func (r *wasmReader) count(l LimitError) int {
	n := r.length()
	if !r.within(l, n) {
		return 0
	}
	return n
}

func (r *wasmReader) within(l LimitError, n int) bool {
	if n > l.most {
		r.fail(l)
	}
	return n <= l.most
}

func (r *wasmReader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(errCutShort)
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// finish fails if a part that was read with its own reader has failed, or has bytes left over.
func (r *wasmReader) finish(part *wasmReader) {
	switch {
	case part.err != nil:
		r.fail(part.err)
	case len(part.rest) > 0:
		r.fail(errors.New("a section of it is longer than its content"))
	}
}

func isValueType(b byte) bool {
	isNumberOrVector := typeV128 <= b && b <= typeI32
	return isNumberOrVector || b == typeFuncref || b == typeExternref
}

func (r *wasmReader) valueType() {
	b := r.byte()
	if !isValueType(b) {
		r.unknown("type", uint64(b))
	}
}
