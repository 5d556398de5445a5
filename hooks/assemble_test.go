package hooks

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

func number(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

// vector returns n copies of an item, after their count.
func vector(n int, item string) string { return number(n) + strings.Repeat(item, n) }

// numbered joins what item gives for each number below n.
func numbered(n int, item func(index string) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(item(number(i)))
	}
	return text.String()
}

// sections holds the content of a module's sections, by their IDs.
type sections map[byte]string

func (s sections) String() string {
	module := wasmHeader
	for _, id := range slices.Sorted(maps.Keys(s)) {
		module += string(id) + sized(s[id])
	}
	return module
}

func (s sections) with(id byte, content string) sections {
	s[id] = content
	return s
}

const emptyType, mutableGlobal = "\x60\x00\x00", "\x7f\x01\x41\x00\x0b"

// command returns a module with a memory, and with copies of one function, the first of which is _start.
func command(copies, locals int, code string) sections {
	return sections{
		typeSection:     vector(1, emptyType),
		functionSection: vector(copies, "\x00"),
		memorySection:   "\x01\x00\x01",
		exportSection:   "\x01\x06_start\x00\x00",
		codeSection:     vector(copies, sized("\x01"+number(locals)+"\x7f"+code+"\x0b")),
	}
}

// amplifiers make well-formed modules that cost wazero the square of n, or n times a large factor.
var amplifiers = map[string]func(n int) sections{
	"functions with many locals": func(n int) sections { return command(n, 5_000, "") },
	"functions beside many globals": func(n int) sections {
		return command(n, 1, "").with(globalSection, vector(1_000, mutableGlobal))
	},
	"calls that reload globals": func(n int) sections {
		return command(1, 1, "\x20\x00\x04\x40"+strings.Repeat("\x10\x00", n)+"\x0b").with(globalSection, vector(1_000, mutableGlobal))
	},
	"calls with many results": func(n int) sections {
		return command(1, 1, "").
			with(typeSection, "\x02"+emptyType+"\x60\x00"+vector(100, "\x7f")).
			with(functionSection, "\x02\x00\x01").
			with(codeSection, "\x02"+sized("\x00"+strings.Repeat("\x10\x01", n)+"\x00\x0b")+sized("\x00\x00\x0b"))
	},
	"calls with many parameters": func(n int) sections {
		return command(1, 1, "").
			with(typeSection, "\x02"+emptyType+"\x60"+vector(100, "\x7f")+vector(100, "\x7f")).
			with(functionSection, "\x02\x00\x01").
			with(codeSection, "\x02"+sized("\x00"+strings.Repeat("\x41\x00", 100)+strings.Repeat("\x10\x01", n)+"\x00\x0b")+sized("\x00\x00\x0b"))
	},
	"locals in nested loops": func(n int) sections {
		return command(1, n, strings.Repeat("\x03\x40", n)+numbered(n, increment)+strings.Repeat("\x20\x00\x45\x0d\x00\x0b", n))
	},
	"locals across branches": func(n int) sections {
		return command(1, n, numbered(n, load)+strings.Repeat("\x20\x00\x04\x40\x0b", n)+numbered(n, store))
	},
	"locals across a table of branches": func(n int) sections {
		return command(1, n, "\x03\x40"+numbered(n, increment)+"\x02\x40\x20\x00\x0e"+vector(n, "\x01")+"\x00\x0b\x0b"+numbered(n, store))
	},
	"operands across branches": func(n int) sections {
		return command(1, 1, strings.Repeat("\x20\x00\x28\x02\x00", n)+strings.Repeat("\x20\x00\x04\x40\x0b", n)+strings.Repeat("\x41\x00\x36\x02\x00", n))
	},
	"addresses across branches": func(n int) sections {
		return command(1, 1, strings.Repeat("\x41\x00\x28\x02\x00\x21\x00", n)+strings.Repeat("\x20\x00\x0d\x00", n))
	},
}

func increment(local string) string { return "\x20" + local + "\x41\x01\x6a\x21" + local }
func load(local string) string      { return "\x20\x00\x28\x02\x00\x21" + local }
func store(local string) string     { return "\x20\x00\x20" + local + "\x36\x02\x00" }
