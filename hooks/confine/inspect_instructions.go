package confine

import "errors"

// errRefFunc refuses an instruction for which wazero's compiled code allocates each time, outside the limit on memory.
// Compilers for Go, Rust and C don't use it.
var errRefFunc = errors.New("its code has the instruction ref.func, which kpkg doesn't run")

// plain reads an instruction that neither branches nor is numeric.
func (w *functionWalk) plain(op byte) {
	switch op {
	case opGlobalGet:
		w.global()
		w.stack(0, 1)
	case opGlobalSet:
		w.global()
		w.stack(1, 0)
	case opLocalGet, opI32Const, opI64Const, opMemorySize:
		w.skipNumber()
		w.stack(0, 1)
	case opLocalSet:
		w.skipNumber()
		w.stack(1, 0)
	case opLocalTee:
		w.skipNumber()
	case opTableGet:
		w.seesLayout = true
		w.skipNumber()
		w.complexity += longComplexity
	case opTableSet:
		w.seesLayout = true
		w.skipNumber()
		w.complexity += longComplexity
		w.stack(2, 0)
	case opMemoryGrow:
		w.skipNumber()
		w.call(signature{params: 1, results: 1})
	case opF32Const:
		w.take(4)
		w.stack(0, 1)
	case opF64Const:
		w.take(8)
		w.stack(0, 1)
	case opDrop:
		w.stack(1, 0)
	case opSelect:
		w.stack(3, 1)
	case opTypedSelect:
		w.byte() // the number of types, which wazero holds to 1
		w.valueType()
		w.stack(3, 1)
	case opRefNull:
		w.valueType()
		w.stack(0, 1)
	case opRefIsNull:
	case opRefFunc:
		w.fail(errRefFunc)
	case opMiscPrefix:
		w.misc(w.number())
	case opVectorPrefix:
		// Wazero reads one byte of this number, and takes the 1 that follows a large one for a nop.
		w.vector(w.byte())
	default:
		w.unknown("instruction", uint64(op))
	}
}

func (w *functionWalk) global() {
	if w.number() >= uint64(w.module.globals) {
		w.seesLayout = true
	}
}

func (w *functionWalk) numeric(op byte) {
	if isLongNumeric[op] {
		w.complexity += longComplexity
	}
	if !isUnaryNumeric[op] {
		w.stack(2, 1)
	}
}

var (
	// isUnaryNumeric has eqz, the counts of bits, abs to sqrt, and the conversions.
	isUnaryNumeric = opcodeSet([][2]byte{{0x45, 0x45}, {0x50, 0x50}, {0x67, 0x69}, {0x79, 0x7b}, {0x8b, 0x91}, {0x99, 0x9f}, {0xa7, opLastNumeric}})
	// isLongNumeric has division, and all that takes or gives a float.
	isLongNumeric = opcodeSet([][2]byte{{0x5b, 0x66}, {0x6d, 0x70}, {0x7f, 0x82}, {0x8b, 0xa6}, {0xa8, 0xab}, {0xae, 0xbf}})
)

// opcodeSet returns the opcodes in some ranges, whose ends are included.
func opcodeSet(ranges [][2]byte) (set [256]bool) {
	for _, r := range ranges {
		for op := r[0]; op <= r[1]; op++ {
			set[op] = true
		}
	}
	return set
}

// firstBulkInstruction follows the saturating conversions, after opMiscPrefix.
const firstBulkInstruction = 8

var bulkInstructions = []struct {
	signature
	immediates int
}{
	{signature{3, 0}, 2}, // memory.init
	{signature{0, 0}, 1}, // data.drop
	{signature{3, 0}, 2}, // memory.copy
	{signature{3, 0}, 1}, // memory.fill
	{signature{3, 0}, 2}, // table.init
	{signature{0, 0}, 1}, // elem.drop
	{signature{3, 0}, 2}, // table.copy
	{signature{2, 1}, 1}, // table.grow
	{signature{0, 1}, 1}, // table.size
	{signature{3, 0}, 1}, // table.fill
}

func (w *functionWalk) misc(op uint64) {
	w.complexity += longComplexity
	if op < firstBulkInstruction {
		return
	}
	if op-firstBulkInstruction >= uint64(len(bulkInstructions)) {
		w.unknown("instruction 0xfc", op)
		return
	}
	instruction := bulkInstructions[op-firstBulkInstruction]
	if op != opMemoryCopy && op != opMemoryFill {
		w.seesLayout = true
	}
	for range instruction.immediates {
		w.skipNumber()
	}
	// The compiler makes a loop of a fill: a way in, a way round and a way out.
	w.edge(0)
	w.edge(0)
	w.call(instruction.signature)
}

// vector reads a SIMD instruction. It counts only a constant's operand, which is the only one to grow the stack.
func (w *functionWalk) vector(op byte) {
	w.complexity += longComplexity
	switch {
	case op < opVectorConst, op == 0x5c, op == 0x5d: // loads and the store
		w.access()
	case op == opVectorConst:
		w.take(16)
		w.stack(0, 1)
	case op == 0x0d: // shuffle
		w.take(16)
	case op >= 0x15 && op <= 0x22: // extract or replace a lane
		w.byte()
	case op >= 0x54 && op <= 0x5b: // load or store a lane
		w.access()
		w.byte()
	}
}
