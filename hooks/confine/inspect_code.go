package confine

import (
	"errors"
	"math"
)

var (
	limitCodeBytes     = LimitError{32 << 20, "bytes of code"}
	limitFunctionBytes = LimitError{2 << 20, "bytes in a function"}
	// The interpreter's stack holds up to 2,000 calls, each with all of these.
	limitLocals   = LimitError{5_000, "locals in a function"}
	limitOperands = LimitError{5_000, "operands on a function's stack"}
)

// limitAllLocals grows with the code, since a local costs nothing to declare and several bytes to use.
func limitAllLocals(codeBytes int) LimitError {
	return LimitError{50_000 + codeBytes/4, "locals in all, for code of its size"}
}

// Complexity estimates the work of wazero's compiler, in units of at most about 400 bytes and 6 µs.
// Most of it is that the compiler keeps something for each value in use at each branch and call.
// Go's code has about 4 units for each byte.
const (
	maxFunctionComplexity = 2_000_000
	// A module may have as much as one function, and more for each byte of code, up to maxComplexity.
	complexityPerByte = 16
	maxComplexity     = 200_000_000

	accessComplexity = 10
	// longComplexity is that of an instruction that can take a long run of machine code.
	longComplexity = 20
	// edgesPerComplexity is how many earlier branches make a branch cost one unit more.
	edgesPerComplexity = 256
)

func (in *inspection) readCode(r *wasmReader) {
	size := len(r.rest)
	r.within(limitCodeBytes, size)
	defined := in.functions[in.imported:]
	if r.length() != len(defined) {
		r.fail(errors.New("it doesn't have one body for each function"))
	}
	locals, complexity := 0, 0
	w := functionWalk{module: in}
	for i := 0; i < len(defined) && r.err == nil; i++ {
		w.walk(r.take(r.count(limitFunctionBytes)), defined[i])
		r.finish(&w.wasmReader)
		locals += w.locals
		r.within(limitAllLocals(size), locals)
		complexity += w.complexity
		in.seesLayout = in.seesLayout || w.seesLayout
		in.tooComplex = in.tooComplex || w.complexity > maxFunctionComplexity
	}
	in.tooComplex = in.tooComplex || complexity > min(maxFunctionComplexity+size*complexityPerByte, maxComplexity)
}

// functionWalk follows a function's instructions, and measures it. Where it can't be exact, it counts too much.
type functionWalk struct {
	wasmReader
	module     *inspection
	locals     int
	complexity int
	seesLayout bool
	// edges counts the branches and calls so far.
	edges int

	// variables counts the parameters, locals and globals, and operands what is on the stack.
	variables, operands int
	// addresses counts the memory accesses on the shortest way here. The compiler remembers those that it has checked.
	addresses int
	blocks    []block
}

// block is an open block, loop or if, or the function itself.
type block struct {
	signature
	isLoop bool
	// operands are those below the block's own.
	operands int
	// addressesAtStart and addressesAtEnd are as in functionWalk; the second is the least of the branches so far.
	addressesAtStart, addressesAtEnd int
}

// noWayHere stands for the addresses of code that can't be reached.
const noWayHere = math.MaxInt32

func (w *functionWalk) walk(body []byte, s signature) {
	w.begin(body, s)
	for w.more() {
		w.instruction(w.byte())
	}
}

func (w *functionWalk) more() bool { return len(w.blocks) > 0 && w.err == nil }

// begin reads a function's locals.
func (w *functionWalk) begin(body []byte, s signature) {
	*w = functionWalk{wasmReader: wasmReader{rest: body}, module: w.module, blocks: w.blocks[:0]}
	for groups := w.count(limitLocals); groups > 0 && w.err == nil; groups-- {
		w.locals += int(min(w.number(), math.MaxUint16))
		w.within(limitLocals, w.locals)
		w.valueType()
	}
	w.variables = s.params + w.locals + w.module.globals
	w.open(signature{results: s.results}, false)
}

func (w *functionWalk) instruction(op byte) {
	w.complexity++
	switch {
	case op <= opCallIndirect:
		w.control(op)
	case op >= opFirstNumeric && op <= opLastNumeric:
		w.numeric(op)
	case op >= opFirstLoad && op < opFirstStore:
		w.access()
	case op >= opFirstStore && op <= opLastStore:
		w.access()
		w.stack(2, 0)
	default:
		w.plain(op)
	}
}

func (w *functionWalk) control(op byte) {
	switch op {
	case opNop:
	case opBlock, opLoop:
		w.open(w.blockType(), op == opLoop)
	case opIf:
		w.stack(1, 0)
		w.open(w.blockType(), false)
		w.branch(0) // past the block, or to its else
	case opElse:
		w.branch(0)
		b := w.blocks[len(w.blocks)-1]
		w.operands, w.addresses = b.operands+b.params, b.addressesAtStart
	case opEnd:
		b := w.blocks[len(w.blocks)-1]
		w.operands, w.addresses = b.operands, min(w.addresses, b.addressesAtEnd)
		w.stack(0, b.results)
		w.edge(0)
		w.blocks = w.blocks[:len(w.blocks)-1]
	case opBr:
		w.branch(w.number())
		w.leave()
	case opBrIf:
		w.stack(1, 0)
		w.branch(w.number())
		w.edge(0)
	case opBrTable:
		for targets := w.length() + 1; targets > 0 && w.err == nil; targets-- {
			w.branch(w.number())
		}
		w.leave()
	case opReturn:
		w.branch(uint64(len(w.blocks) - 1))
		w.leave()
	case opUnreachable:
		w.leave()
	case opCall:
		w.call(readIndex(&w.wasmReader, w.module.functions))
	case opCallIndirect:
		w.complexity += longComplexity
		w.stack(1, 0)
		w.call(readIndex(&w.wasmReader, w.module.types))
		if table := w.number(); table != 0 {
			w.seesLayout = true
		}
	default:
		w.unknown("instruction", uint64(op))
	}
}

func (w *functionWalk) blockType() signature {
	switch {
	case len(w.rest) > 0 && w.rest[0] == noResult:
		w.byte()
		return signature{}
	case len(w.rest) > 0 && w.rest[0] > noResult && w.rest[0] < 0x80: // a negative number
		w.valueType()
		return signature{results: 1}
	}
	return readIndex(&w.wasmReader, w.module.types)
}

func (w *functionWalk) open(s signature, isLoop bool) {
	w.blocks = append(w.blocks, block{
		signature: s, isLoop: isLoop, operands: max(w.operands-s.params, 0),
		addressesAtStart: w.addresses, addressesAtEnd: noWayHere,
	})
	w.edge(s.params)
}

// branch notes a way to the block that is depth levels out.
func (w *functionWalk) branch(depth uint64) {
	if depth >= uint64(len(w.blocks)) {
		w.fail(errors.New("it branches out of a function"))
		return
	}
	target := &w.blocks[len(w.blocks)-1-int(depth)]
	if !target.isLoop {
		target.addressesAtEnd = min(target.addressesAtEnd, w.addresses)
	}
	w.edge(target.params + target.results)
}

// leave notes that the next instruction can't be reached from this one.
func (w *functionWalk) leave() {
	w.operands, w.addresses = w.blocks[len(w.blocks)-1].operands, noWayHere
}

func (w *functionWalk) call(s signature) {
	w.edge(s.params + s.results)
	w.stack(s.params, s.results)
}

// edge adds to the complexity a branch or a call that passes some values.
func (w *functionWalk) edge(passed int) {
	w.edges++
	w.complexity += passed + w.variables + w.operands + w.edges/edgesPerComplexity
	if w.addresses != noWayHere {
		w.complexity += w.addresses
	}
}

func (w *functionWalk) stack(taken, given int) {
	w.operands = max(w.operands-taken, 0) + given
	w.within(limitOperands, w.operands)
}

func (w *functionWalk) access() {
	w.number() // the alignment
	w.number() // the offset
	w.complexity += accessComplexity
	if w.addresses != noWayHere {
		w.addresses++
	}
}
