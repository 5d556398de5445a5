package confine

import "slices"

// partBytes is the size from which [Split.Around] starts another part. One loads from the cache in a few milliseconds.
const partBytes = 64 << 10

// Division puts each function of a [Split] in the core or in one of the parts, which are numbered from 0.
type Division struct {
	split *Split
	parts [][]int
	// partOf has no entry for a function of the core.
	partOf map[int]int
}

// Whole leaves every function in the core. That still beats the original module as machine code:
// wazero's own check for cancellation leaves the machine code at each turn of a loop, which makes Go's code several times slower.
func (s *Split) Whole() *Division { return &Division{split: s} }

// ByFunction gives each function a part of its own. That suits the interpreter, where a part costs little.
func (s *Split) ByFunction() *Division { return s.divide(nil, 0) }

// Around keeps in the core the functions that a run has called, and puts the others in a few parts.
func (s *Split) Around(called []int) *Division { return s.divide(called, partBytes) }

func (s *Split) divide(inCore []int, leastBytes int) *Division {
	d := &Division{split: s, partOf: make(map[int]int, len(s.functions))}
	inCore = slices.Sorted(slices.Values(inCore))
	size := leastBytes
	for f := s.imported; f < len(s.functions); f++ {
		if _, stays := slices.BinarySearch(inCore, f); stays {
			continue
		}
		if size >= leastBytes {
			d.parts, size = append(d.parts, nil), 0
		}
		last := len(d.parts) - 1
		d.parts[last], d.partOf[f] = append(d.parts[last], f), last
		size += len(s.bodies[f])
	}
	return d
}

// Parts returns how many there are.
func (d *Division) Parts() int { return len(d.parts) }

// Functions returns those of a part, in order. The caller must not change them.
func (d *Division) Functions(part int) []int { return d.parts[part] }

// Core returns the module that is instantiated first, and has [StartFunction].
func (d *Division) Core() []byte {
	s := d.split
	call := func(w wasmWriter, callee int) wasmWriter {
		if _, elsewhere := d.partOf[callee]; elsewhere {
			return s.callByTable(w, callee)
		}
		return w.op(opCall, s.inCore(callee))
	}
	return s.core(func(f int) []byte {
		part, elsewhere := d.partOf[f]
		if !elsewhere {
			return s.body(f, call)
		}
		stub := wasmWriter{0}.constant(part).op(opCall, s.loadImport())
		return call(s.passParameters(stub, f), f).bytes(opEnd)
	})
}

// Part returns the module whose number the core has given to [LoadFunction].
func (d *Division) Part(part int) []byte {
	s, functions := d.split, d.parts[part]
	call := func(w wasmWriter, callee int) wasmWriter {
		if i, here := slices.BinarySearch(functions, callee); here {
			return w.op(opCall, i)
		}
		return s.callByTable(w, callee)
	}
	var types, elements, code wasmWriter
	segments := 0
	for i, f := range functions {
		types, code = types.number(s.typeOf[f]), code.sized(s.body(f, call))
		elements, segments = elements.elements(callTable, f, 1).number(i), segments+1
		if slot, ok := s.ownSlot[f]; ok {
			elements, segments = elements.elements(ownTable, slot, 1).number(i), segments+1
		}
	}
	return s.header(len(s.partImports)+len(types)+len(elements)+len(code)).
		bytes(s.partImports...).
		section(functionSection, len(functions), types).
		section(elementSection, segments, elements).
		section(codeSection, len(functions), code)
}

// MayCompileDivided reports whether any division is within the limits on complexity. At worst every call goes by the table.
func (s *Split) MayCompileDivided() bool {
	return MayCompile(s.core(func(f int) []byte { return s.body(f, s.callByTable) }))
}
