// Package wasmtest assembles WebAssembly modules for tests, sound and malformed.
package wasmtest

import (
	"encoding/binary"
	"maps"
	"runtime"
	"slices"
	"strings"
)

// Header starts every module.
const Header = "\x00asm\x01\x00\x00\x00"

// The IDs of sections.
const (
	TypeSection = iota + 1
	ImportSection
	FunctionSection
	TableSection
	MemorySection
	GlobalSection
	ExportSection
	StartSection
	ElementSection
	CodeSection
	DataSection
)

// Number returns n as unsigned LEB128.
func Number(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

// Vector returns n copies of an item, after their count.
func Vector(n int, item string) string { return Number(n) + strings.Repeat(item, n) }

// numbered joins what item gives for each number below n.
func numbered(n int, item func(index string) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(item(Number(i)))
	}
	return text.String()
}

// Sections holds the content of a module's sections, by their IDs.
type Sections map[byte]string

func (s Sections) String() string {
	module := Header
	for _, id := range slices.Sorted(maps.Keys(s)) {
		module += string(id) + Sized(s[id])
	}
	return module
}

// With sets one section, and returns s.
func (s Sections) With(id byte, content string) Sections {
	s[id] = content
	return s
}

// Items for the type section and the global section.
const EmptyType, MutableGlobal = "\x60\x00\x00", "\x7f\x01\x41\x00\x0b"

// Command returns a module with a memory, and with copies of one function, the first of which is _start.
func Command(copies, locals int, code string) Sections {
	return Sections{
		TypeSection:     Vector(1, EmptyType),
		FunctionSection: Vector(copies, "\x00"),
		MemorySection:   "\x01\x00\x01",
		ExportSection:   "\x01\x06_start\x00\x00",
		CodeSection:     Vector(copies, Sized("\x01"+Number(locals)+"\x7f"+code+"\x0b")),
	}
}

// Amplifiers make well-formed modules that cost wazero the square of n, or n times a large factor.
var Amplifiers = map[string]func(n int) Sections{
	"functions with many locals": func(n int) Sections { return Command(n, 5_000, "") },
	"functions beside many globals": func(n int) Sections {
		return Command(n, 1, "").With(GlobalSection, Vector(1_000, MutableGlobal))
	},
	"calls that reload globals": func(n int) Sections {
		return Command(1, 1, "\x20\x00\x04\x40"+strings.Repeat("\x10\x00", n)+"\x0b").With(GlobalSection, Vector(1_000, MutableGlobal))
	},
	"calls with many results": func(n int) Sections {
		return Command(1, 1, "").
			With(TypeSection, "\x02"+EmptyType+"\x60\x00"+Vector(100, "\x7f")).
			With(FunctionSection, "\x02\x00\x01").
			With(CodeSection, "\x02"+Sized("\x00"+strings.Repeat("\x10\x01", n)+"\x00\x0b")+Sized("\x00\x00\x0b"))
	},
	"calls with many parameters": func(n int) Sections {
		return Command(1, 1, "").
			With(TypeSection, "\x02"+EmptyType+"\x60"+Vector(100, "\x7f")+Vector(100, "\x7f")).
			With(FunctionSection, "\x02\x00\x01").
			With(CodeSection, "\x02"+Sized("\x00"+strings.Repeat("\x41\x00", 100)+strings.Repeat("\x10\x01", n)+"\x00\x0b")+Sized("\x00\x00\x0b"))
	},
	"locals in nested loops": func(n int) Sections {
		return Command(1, n, strings.Repeat("\x03\x40", n)+numbered(n, increment)+strings.Repeat("\x20\x00\x45\x0d\x00\x0b", n))
	},
	"locals across branches": func(n int) Sections {
		return Command(1, n, numbered(n, load)+strings.Repeat("\x20\x00\x04\x40\x0b", n)+numbered(n, store))
	},
	"locals across a table of branches": func(n int) Sections {
		return Command(1, n, "\x03\x40"+numbered(n, increment)+"\x02\x40\x20\x00\x0e"+Vector(n, "\x01")+"\x00\x0b\x0b"+numbered(n, store))
	},
	"operands across branches": func(n int) Sections {
		return Command(1, 1, strings.Repeat("\x20\x00\x28\x02\x00", n)+strings.Repeat("\x20\x00\x04\x40\x0b", n)+strings.Repeat("\x41\x00\x36\x02\x00", n))
	},
	"addresses across branches": func(n int) Sections {
		return Command(1, 1, strings.Repeat("\x41\x00\x28\x02\x00\x21\x00", n)+strings.Repeat("\x20\x00\x0d\x00", n))
	},
}

func increment(local string) string { return "\x20" + local + "\x41\x01\x6a\x21" + local }
func load(local string) string      { return "\x20\x00\x28\x02\x00\x21" + local }
func store(local string) string     { return "\x20\x00\x20" + local + "\x36\x02\x00" }

// Sized returns content after its length.
func Sized(content string) string {
	return string(binary.AppendUvarint(nil, uint64(len(content)))) + content
}

const fourBillion = "\xff\xff\xff\xff\x0f"

// Small returns a sound module with one section put in or replaced.
func Small(id byte, content string) string { return Command(1, 0, "").With(id, content).String() }

// WithCode returns a module whose _start has the given instructions.
func WithCode(code string) string { return Command(1, 0, code).String() }

// Malformed holds modules that claim far more than they have, with what each is told.
var Malformed = map[string]struct{ Module, Want string }{
	"section":             {Header + "\x01" + fourBillion, "cut short"},
	"types":               {Small(TypeSection, fourBillion), "cut short"},
	"parameters":          {Header + "\x01" + Sized("\x01\x60"+fourBillion), "cut short"},
	"results":             {Small(TypeSection, "\x01\x60\x00"+fourBillion), "cut short"},
	"group of types":      {Small(TypeSection, "\x01\x4e\x01\x60"+fourBillion), "type 0x4e"},
	"typed reference":     {Small(TypeSection, "\x01\x60\x01\x63\x00"+fourBillion), "type 0x63"},
	"imports":             {Small(ImportSection, fourBillion), "cut short"},
	"import's module":     {Small(ImportSection, "\x01"+fourBillion), "cut short"},
	"import's name":       {Small(ImportSection, "\x01\x00"+fourBillion), "cut short"},
	"imported table":      {Small(ImportSection, "\x01\x01a\x01b\x01\x70\x00"+fourBillion), "not a function"},
	"functions":           {Small(FunctionSection, fourBillion), "cut short"},
	"tables":              {Small(TableSection, fourBillion), "cut short"},
	"table":               {Small(TableSection, "\x01\x70\x00"+fourBillion), "limit of 1048576 entries"},
	"memories":            {Small(MemorySection, fourBillion), "cut short"},
	"memory":              {Small(MemorySection, "\x01\x00"+fourBillion), "over limit"},
	"tags":                {Small(13, fourBillion), "section 0xd"},
	"globals":             {Small(GlobalSection, fourBillion), "cut short"},
	"exports":             {Small(ExportSection, fourBillion), "cut short"},
	"export's name":       {Small(ExportSection, "\x01"+fourBillion), "cut short"},
	"element segments":    {Small(ElementSection, fourBillion), "cut short"},
	"elements":            {Small(ElementSection, "\x01\x00\x41\x00\x0b"+fourBillion), "cut short"},
	"element expressions": {Small(ElementSection, "\x01\x05\x70"+fourBillion), "cut short"},
	"bodies":              {Small(CodeSection, fourBillion), "cut short"},
	"body":                {Small(CodeSection, "\x01"+fourBillion), "cut short"},
	"groups of locals":    {Small(CodeSection, "\x01"+Sized(fourBillion)), "cut short"},
	"locals":              {Small(CodeSection, "\x01"+Sized("\x01"+fourBillion+"\x7f\x0b")), "limit of 5000 locals"},
	"hidden locals":       {Small(CodeSection, "\x01"+Sized("\x02\x01\x63\x00"+fourBillion+"\x7f\x0b")), "type 0x63"},
	"table of branches":   {WithCode("\x41\x00\x0e" + fourBillion), "cut short"},
	"data segments":       {Small(DataSection, fourBillion), "cut short"},
	"data":                {Small(DataSection, "\x01\x00\x41\x00\x0b"+fourBillion), "cut short"},
	"passive data":        {Small(DataSection, "\x01\x01"+fourBillion), "cut short"},
	"count of data":       {Header + "\x0c" + Sized(fourBillion), "data count"},
	"custom section":      {Header + "\x00" + Sized(fourBillion), "exports no _start"},
	"names":               {Header + "\x00" + Sized("\x04name\x01"+Sized(fourBillion)), "exports no _start"},
	"repeated section":    {Header + "\x01\x01\x00\x01\x01\x00", "section 1 twice"},
	"overlong section":    {Small(TypeSection, "\x01"+EmptyType+fourBillion), "longer than its content"},
}

// AllocatedBy counts the bytes that all goroutines allocate during work.
func AllocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
