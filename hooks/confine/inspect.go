package confine

import (
	"bytes"
	"errors"
	"fmt"
)

// LimitError bounds one thing in a module, and is the error for a module that passes it. docs/limits.md states them.
type LimitError struct {
	most int
	what string
}

func (l LimitError) Error() string {
	return fmt.Sprintf("it has more than the limit of %d %s", l.most, l.what)
}

var (
	limitTypes     = LimitError{2_000, "types"}
	limitSignature = LimitError{100, "parameters or results in a type"}
	limitImports   = LimitError{1_000, "imports"}
	limitExports   = LimitError{1_000, "exports"}
	limitName      = LimitError{4_096, "bytes in a name"}
	limitFunctions = LimitError{200_000, "functions"}
	limitTables    = LimitError{8, "tables"}
	limitGlobals   = LimitError{1_000, "globals"}
	limitSegments  = LimitError{100_000, "segments of data or of elements"}
	limitElements  = LimitError{maxTableEntries, "elements"}
)

// signature counts the parameters and results of a function or a block.
type signature struct{ params, results int }

// inspection is what reading a module has shown so far.
type inspection struct {
	types []signature
	// functions starts with the imported ones.
	functions []signature
	imported  int
	globals   int
	elements  int
	// tooComplex says that only the interpreter, whose work grows no faster than the code, may have the module.
	tooComplex bool
	// seesLayout says that the code changes a table, or names a table, global or segment that [Module.Split] would move or add.
	seesLayout bool
}

// inspect refuses a module that would cost wazero far more memory or time than its size suggests. Wazero allocates
// for any count before it reads the items, and some of its work is the product of two counts. It can't be
// interrupted or given a budget, so every count is checked here first. Validation is left to wazero.
func inspect(module []byte) (inspection, error) {
	rest, ok := bytes.CutPrefix(module, []byte(wasmHeader))
	if !ok {
		return inspection{}, errors.New("it is not WebAssembly")
	}
	var in inspection
	var seen [dataCountSection + 1]bool
	r := wasmReader{rest: rest}
	for len(r.rest) > 0 {
		id := r.byte()
		section := wasmReader{rest: r.take(r.length())}
		switch {
		case id == customSection: // Rewrite drops these, so wazero reads none
		case id > dataCountSection:
			r.unknown("section", uint64(id))
		case seen[id]:
			r.fail(fmt.Errorf("it has section %d twice", id))
		default:
			seen[id] = true
			in.readSection(id, &section)
			r.finish(&section)
		}
	}
	return in, r.err
}

func (in *inspection) readSection(id byte, r *wasmReader) {
	each := func(limit LimitError, read func(*wasmReader)) {
		for left := r.count(limit); left > 0 && r.err == nil; left-- {
			read(r)
		}
	}
	switch id {
	case typeSection:
		each(limitTypes, in.readType)
	case importSection:
		each(limitImports, in.readImport)
	case functionSection:
		each(limitFunctions, in.readFunction)
	case globalSection:
		each(limitGlobals, in.readGlobal)
	case exportSection:
		each(limitExports, readExport)
	case elementSection:
		each(limitSegments, in.readElements)
	case codeSection:
		in.readCode(r)
	case dataSection:
		each(limitSegments, readData)
	case startSection, dataCountSection:
		r.number()
	case tableSection, memorySection:
		// Rewrite bounds the tables, and wazero the one memory that it allows.
		r.length()
		r.take(len(r.rest))
	}
}

func (in *inspection) readType(r *wasmReader) {
	form := r.byte()
	if form != typeFunction {
		r.unknown("type", uint64(form))
	}
	valueTypes := func() int {
		n := r.count(limitSignature)
		for range n {
			r.valueType()
		}
		return n
	}
	in.types = append(in.types, signature{params: valueTypes(), results: valueTypes()})
}

// readIndex reads the number of a type or a function, and returns its signature.
func readIndex(r *wasmReader, of []signature) signature {
	index := r.number()
	if index >= uint64(len(of)) {
		r.fail(errors.New("it refers to a type or a function that it doesn't have"))
		return signature{}
	}
	return of[index]
}

func (in *inspection) readImport(r *wasmReader) {
	from := r.take(r.count(limitName))
	name := r.take(r.count(limitName))
	if r.byte() != kindFunction {
		r.fail(fmt.Errorf("it imports %.40q from %.40q, which is not a function", name, from))
	}
	in.readFunction(r)
	in.imported++
}

func (in *inspection) readFunction(r *wasmReader) {
	in.functions = append(in.functions, readIndex(r, in.types))
}

func (in *inspection) readGlobal(r *wasmReader) {
	r.valueType()
	r.byte() // whether it is mutable
	readConstant(r)
	in.globals++
}

func readExport(r *wasmReader) {
	r.take(r.count(limitName))
	r.byte()   // its kind
	r.number() // its index
}

// readConstant reads a constant expression, which in WebAssembly 2.0 is one instruction.
func readConstant(r *wasmReader) {
	switch op := r.byte(); op {
	case opI32Const, opI64Const, opGlobalGet, opRefFunc:
		r.skipNumber()
	case opF32Const:
		r.take(4)
	case opF64Const:
		r.take(8)
	case opRefNull:
		r.valueType()
	case opVectorPrefix:
		r.take(1 + 16) // opVectorConst, or wazero stops here
	default:
		r.unknown("constant", uint64(op))
	}
	end := r.byte()
	if end != opEnd {
		r.unknown("constant", uint64(end))
	}
}

func (in *inspection) readElements(r *wasmReader) {
	const inactive, namesTable, ofExpressions = 1, 2, 4
	flags := r.number()
	if flags > inactive|namesTable|ofExpressions {
		r.unknown("kind of elements", flags)
	}
	if flags&inactive == 0 {
		if flags&namesTable != 0 {
			r.number()
		}
		readConstant(r) // the offset
	}
	switch {
	case flags&(inactive|namesTable) == 0:
	case flags&ofExpressions != 0:
		r.valueType()
	default:
		r.byte() // their kind
	}
	n := r.length()
	in.elements += n
	r.within(limitElements, in.elements)
	for ; n > 0 && r.err == nil; n-- {
		if flags&ofExpressions != 0 {
			readConstant(r)
		} else {
			r.number()
		}
	}
}

func readData(r *wasmReader) {
	const active, passive, namesMemory = 0, 1, 2
	switch kind := r.number(); kind {
	case active:
		readConstant(r)
	case passive:
	case namesMemory:
		r.number()
		readConstant(r)
	default:
		r.unknown("kind of data", kind)
	}
	r.take(r.length())
}
