package confine

import (
	"slices"
	"strconv"
)

// The names by which modules are linked.
const (
	WASIModule    = "wasi_snapshot_preview1"
	StartFunction = "_start"

	// HostModule has the functions that the host gives to [Division.Core].
	HostModule = "kpkg"
	// LoadFunction takes the number of a [Division.Part]. The host instantiates it, unless it has done so.
	LoadFunction = "load"
	// PollFunction takes nothing. It is called every so many turns of a loop, so that the host can stop the program.
	PollFunction = "poll"
	// CoreModule is where a part imports from: an instance of [Division.Core].
	CoreModule = "core"
)

const (
	hostFunctions = 2
	// turnsPerPoll makes polling cheap, and still frequent for a loop of the slowest instructions.
	turnsPerPoll = 1024
	// callTable has a slot for each function, and a last one for refuelling. Parts call through it.
	ownTable, callTable = 0, 1
)

// Split is a module that can be divided into a core and parts, which are linked by standard WebAssembly. A run of a Go program
// calls less than half of its code, and wazero takes longer to load the rest, even from its cache, than the run takes.
//
// The core has the memory, the tables and the globals, and a stub for each function of a part. A stub has the host load that part,
// whose instantiation puts the real functions in their stubs' slots. Every loop counts down a global, the fuel, and polls the host
// when that is used up. So none of this needs wazero's own checks for cancellation. Its methods are safe for concurrent use.
type Split struct {
	*layout
	// ownSlot maps a function to a slot that it has in the module's own table. Any others keep the stub.
	ownSlot map[int]int
	// partImports is the import section of every part.
	partImports []byte
}

// Split returns nil for a module with an unusual layout, which must be run as it is.
func (m Module) Split() *Split {
	l, ok := readLayout(m.Binary, m.inspection)
	if !ok {
		return nil
	}
	s := &Split{layout: l, ownSlot: make(map[int]int, len(l.table))}
	for i, function := range l.table {
		s.ownSlot[function] = l.tableOffset + i
	}
	var imports wasmWriter
	shared := s.shared()
	for _, item := range shared {
		imports = imports.name(CoreModule).name(item.name).bytes(item.kind).bytes(item.importType...)
	}
	s.partImports = wasmWriter(nil).section(importSection, len(shared), imports)
	return s
}

// sharedItem is something that the core exports, and each part imports.
type sharedItem struct {
	name       string
	kind       byte
	index      int
	importType []byte
}

func (s *Split) shared() []sharedItem {
	anyTable := []byte{typeFuncref, 0, 0}
	items := []sharedItem{{"memory", kindMemory, 0, []byte{0, 0}}, {"own", kindTable, ownTable, anyTable}, {"calls", kindTable, callTable, anyTable}}
	for i, globalType := range slices.Concat(s.globalTypes, [][]byte{fuelType}) {
		items = append(items, sharedItem{strconv.Itoa(i), kindGlobal, i, globalType})
	}
	return items
}

var fuelType = []byte{typeI32, 1}

// What splitting adds comes after the module's own, but for the imports of the host.

func (s *Split) fuel() int        { return s.globals }
func (s *Split) refuel() int      { return len(s.functions) }
func (s *Split) plainType() int   { return len(s.types) }
func (s *Split) loadType() int    { return len(s.types) + 1 }
func (s *Split) loadImport() int  { return s.imported }
func (s *Split) pollImport() int  { return s.imported + 1 }
func (s *Split) inCore(f int) int { return s.imported + hostFunctions + f }

func (s *Split) header(size int) wasmWriter {
	types := slices.Concat(s.sections[typeSection], []byte{typeFunction, 0, 0, typeFunction, 1, typeI32, 0})
	return append(make(wasmWriter, 0, size+len(types)+256), wasmHeader...).section(typeSection, len(s.types)+2, types)
}

// core returns the module that is instantiated first, with the code that body gives for each of the module's own functions.
func (s *Split) core(body func(function int) []byte) []byte {
	var types, code wasmWriter
	for f, functionType := range s.typeOf {
		types = types.number(functionType)
		if f < s.imported {
			// WASI serves the module that calls it, and only the core has the streams.
			code = code.sized(s.passParameters(wasmWriter{0}, f).op(opCall, f).bytes(opEnd))
		} else {
			code = code.sized(body(f))
		}
	}
	types = types.number(s.plainType())
	code = code.sized(wasmWriter{0}.op(opCall, s.pollImport()).constant(turnsPerPoll).op(opGlobalSet, s.fuel()).bytes(opEnd))
	functions := len(s.functions) + 1

	imports := wasmWriter(slices.Clone(s.sections[importSection])).
		name(HostModule).name(LoadFunction).op(kindFunction, s.loadType()).
		name(HostModule).name(PollFunction).op(kindFunction, s.plainType())
	tables := wasmWriter(slices.Clone(s.sections[tableSection])).bytes(typeFuncref, 1).number(functions).number(functions)
	globals := wasmWriter(slices.Concat(s.sections[globalSection], fuelType)).constant(turnsPerPoll).bytes(opEnd)
	exports, shared := wasmWriter(nil).name(StartFunction).op(kindFunction, s.inCore(s.start)), s.shared()
	for _, item := range shared {
		exports = exports.name(item.name).op(item.kind, item.index)
	}
	elements := wasmWriter(nil).elements(ownTable, s.tableOffset, len(s.table))
	for _, f := range s.table {
		elements = elements.number(s.inCore(f))
	}
	elements = elements.elements(callTable, 0, functions)
	for f := range functions {
		elements = elements.number(s.inCore(f))
	}
	return s.header(len(imports)+len(types)+len(elements)+len(code)+len(s.sections[dataSection])+1024).
		section(importSection, s.imported+hostFunctions, imports).
		section(functionSection, functions, types).
		section(tableSection, 2, tables).
		section(memorySection, 1, s.sections[memorySection]).
		section(globalSection, s.globals+1, globals).
		section(exportSection, len(shared)+1, exports).
		section(elementSection, 2, elements).
		section(codeSection, functions, code).
		section(dataSection, s.counts[dataSection], s.sections[dataSection])
}

// body returns a function's code, with each call as call writes it, and with fuel used at each loop.
func (s *Split) body(function int, call func(w wasmWriter, callee int) wasmWriter) []byte {
	unwritten := s.bodies[function]
	out := make(wasmWriter, 0, len(unwritten)+len(unwritten)/4+32)
	w := functionWalk{module: &s.inspection}
	w.begin(unwritten, s.functions[function])
	for w.more() {
		at := w.rest
		op := w.byte()
		w.instruction(op)
		switch op {
		case opCall:
			callee := wasmReader{rest: at[1:]}
			out = call(out.bytes(unwritten[:len(unwritten)-len(at)]...), int(callee.number()))
			unwritten = w.rest
		case opLoop:
			out = out.bytes(unwritten[:len(unwritten)-len(w.rest)]...).
				op(opGlobalGet, s.fuel()).constant(1).bytes(opI32Sub).op(opGlobalSet, s.fuel()).
				op(opGlobalGet, s.fuel()).bytes(opI32Eqz, opIf, noResult)
			out = call(out, s.refuel()).bytes(opEnd)
			unwritten = w.rest
		}
	}
	return out.bytes(unwritten...)
}

func (s *Split) callByTable(w wasmWriter, function int) wasmWriter {
	functionType := s.plainType()
	if function != s.refuel() {
		functionType = s.typeOf[function]
	}
	return w.constant(function).op(opCallIndirect, functionType).number(callTable)
}

func (s *Split) passParameters(w wasmWriter, function int) wasmWriter {
	for i := range s.functions[function].params {
		w = w.op(opLocalGet, i)
	}
	return w
}
