package confine

// Each part of a split module repeats the types and the globals, so these bound what splitting adds.
const (
	maxSplitFunctions = 20_000
	maxSplitTypeBytes = 2 << 10
	maxSplitGlobals   = 16
)

// layout is a module taken apart. The numbers of functions are the original's, in which the imports come first.
type layout struct {
	inspection
	// sections holds the items of each section, and counts their number.
	sections [dataCountSection + 1][]byte
	counts   [dataCountSection + 1]int
	// typeOf and bodies have an item for each function. That of an import has no body.
	typeOf []int
	bodies [][]byte
	// globalTypes holds the value type and the mutability of each global.
	globalTypes [][]byte
	start       int
	// table holds the functions in the module's own table, from tableOffset on.
	table       []int
	tableOffset int
}

// readLayout reports false unless the module is laid out as compilers do for a WASI command: one memory,
// one table that never changes, and nothing to run before _start. The module has passed [inspect].
func readLayout(module []byte, in inspection) (*layout, bool) {
	l := &layout{inspection: in}
	for r := (wasmReader{rest: module[len(wasmHeader):]}); len(r.rest) > 0; {
		id, section := r.byte(), wasmReader{rest: r.take(r.length())}
		if id == startSection || id == dataCountSection {
			return nil, false
		}
		l.counts[id], l.sections[id] = int(section.number()), section.rest
	}
	small := len(l.functions) <= maxSplitFunctions && len(l.sections[typeSection]) <= maxSplitTypeBytes && l.globals <= maxSplitGlobals
	oneOfEach := l.counts[memorySection] == 1 && l.counts[tableSection] == 1 && l.counts[elementSection] == 1
	if l.seesLayout || !small || !oneOfEach {
		return nil, false
	}
	return l, l.readFunctions() && l.readGlobals() && l.readStart() && l.readTable()
}

func (l *layout) readFunctions() bool {
	imports := wasmReader{rest: l.sections[importSection]}
	for range l.imported {
		if string(imports.take(imports.length())) != WASIModule {
			return false
		}
		imports.take(imports.length())
		imports.byte()
		l.typeOf, l.bodies = append(l.typeOf, int(imports.number())), append(l.bodies, nil)
	}
	types, code := wasmReader{rest: l.sections[functionSection]}, wasmReader{rest: l.sections[codeSection]}
	for range l.counts[functionSection] {
		l.typeOf, l.bodies = append(l.typeOf, int(types.number())), append(l.bodies, code.take(code.length()))
	}
	return code.err == nil
}

func (l *layout) readGlobals() bool {
	r := wasmReader{rest: l.sections[globalSection]}
	for range l.globals {
		globalType := r.take(2)
		if globalType[0] == typeFuncref {
			return false
		}
		l.globalTypes = append(l.globalTypes, globalType)
		readConstant(&r)
	}
	return true
}

func (l *layout) readStart() bool {
	r := wasmReader{rest: l.sections[exportSection]}
	for range l.counts[exportSection] {
		name, kind, index := r.take(r.length()), r.byte(), int(r.number())
		if string(name) == StartFunction {
			l.start = index
			return kind == kindFunction && index < len(l.functions)
		}
	}
	return false
}

func (l *layout) readTable() bool {
	table := wasmReader{rest: l.sections[tableSection]}
	kind, _, size := table.byte(), table.byte(), table.number()
	r := wasmReader{rest: l.sections[elementSection]}
	offset, ok := r.activeSegment()
	if !ok || kind != typeFuncref {
		return false
	}
	l.tableOffset = int(offset)
	for range r.length() {
		function := int(r.number())
		if function >= len(l.functions) {
			return false
		}
		l.table = append(l.table, function)
	}
	return offset+uint64(len(l.table)) <= size
}
