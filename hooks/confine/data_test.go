package confine

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// fill returns the memory that a data section makes, and its number of segments.
func fill(t *testing.T, section []byte) ([]byte, int) {
	memory, r := make([]byte, 1<<14), wasmReader{rest: section}
	segments := r.length()
	for range segments {
		offset, data, ok := r.dataSegment()
		if !ok {
			t.Fatalf("a segment of %x is malformed", section)
		}
		copy(memory[offset:], data)
	}
	return memory, segments
}

func TestJoinedDataFillsMemoryAlike(t *testing.T) {
	random, joined := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		count, offset := random.IntN(12), 64
		section := binary.AppendUvarint(nil, uint64(count))
		for range count {
			// Now and then a segment overlaps the one before.
			offset += random.IntN(2*maxDataGap) - 5
			data := bytes.Repeat([]byte{byte(1 + random.IntN(255))}, random.IntN(20))
			section = append(section, 0, opI32Const, byte(offset&0x7f|0x80), byte(offset>>7|0x80), 0, opEnd, byte(len(data)))
			section, offset = append(section, data...), offset+len(data)
		}
		want, before := fill(t, section)
		got, after := fill(t, appendJoinedData(make([]byte, 0, 1<<14), wasmReader{rest: section}))
		joined += before - after
		if !bytes.Equal(got, want) {
			t.Fatalf("joining changes what %x makes", section)
		}
	}
	if joined == 0 {
		t.Error("no segments were joined")
	}
}

func TestGoProgramsGetFewDataSegments(t *testing.T) {
	path := filepath.Join(t.TempDir(), "modes.wasm")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "../testdata/modes")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	module, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Rewrite(module)
	if err != nil {
		t.Fatal(err)
	}
	segments := 0
	for r := (wasmReader{rest: c.Binary[len(wasmHeader):]}); len(r.rest) > 0; {
		if id, section := r.take(1)[0], (wasmReader{rest: r.take(r.length())}); id == dataSection {
			segments = section.length()
		}
	}
	if segments == 0 || segments > 500 {
		t.Errorf("it has %d data segments", segments)
	}
}
