package confine

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	// maxDataGap is the most zeros that are worth copying to join two data segments.
	maxDataGap = 256
	// maxDataRuns bounds the memory that joining takes.
	maxDataRuns = 10_000
)

// appendJoinedData appends a data section with its neighbouring segments joined. Go's linker
// makes tens of thousands, and wazero allocates for each, at decoding and at every start.
func appendJoinedData(out []byte, section wasmReader) []byte {
	type run struct {
		from, to uint64
		segments wasmReader
		count    int
	}
	var runs []run
	r := section
	for range r.length() {
		segments := r
		offset, data, ok := r.dataSegment()
		last := len(runs) - 1
		switch {
		case !ok:
			return append(out, section.rest...)
		case last < 0 || offset < runs[last].to || offset > runs[last].to+maxDataGap:
			runs, last = append(runs, run{from: offset, segments: segments}), last+1
		}
		if len(runs) > maxDataRuns {
			return append(out, section.rest...)
		}
		runs[last].to, runs[last].count = offset+uint64(len(data)), runs[last].count+1
	}
	// The zeros of one run must not fall on the data of another, nor make the module much larger.
	var end, size uint64
	overlaps := false
	for _, next := range slices.SortedFunc(slices.Values(runs), func(a, b run) int { return cmp.Compare(a.from, b.from) }) {
		overlaps, end, size = overlaps || next.from < end, next.to, size+next.to-next.from
	}
	if r.err != nil || len(r.rest) > 0 || overlaps || size > 2*uint64(len(section.rest))+1<<16 {
		return append(out, section.rest...)
	}
	out = binary.AppendUvarint(out, uint64(len(runs)))
	for _, joined := range runs {
		header := joined.segments
		header.take(2)
		header.number()
		out = append(out, joined.segments.rest[:len(joined.segments.rest)-len(header.rest)]...)
		out = binary.AppendUvarint(append(out, opEnd), joined.to-joined.from)
		start := len(out)
		out = append(out, make([]byte, joined.to-joined.from)...)
		for range joined.count {
			offset, data, _ := joined.segments.dataSegment()
			copy(out[start+int(offset-joined.from):], data)
		}
	}
	return out
}

// dataSegment reads a segment, if it is an active one at a constant, positive offset.
func (r *wasmReader) dataSegment() (offset uint64, data []byte, ok bool) {
	offset, ok = r.activeSegment()
	if !ok {
		return 0, nil, false
	}
	data = r.take(r.length())
	return offset, data, r.err == nil
}

// activeSegment reads the start of a segment of data or of elements, if it is of the plain kind, at a constant, positive offset.
func (r *wasmReader) activeSegment() (offset uint64, ok bool) {
	if len(r.rest) < 2 || r.rest[0] != 0 || r.rest[1] != opI32Const {
		return 0, false
	}
	r.take(2)
	before := r.rest
	offset = r.number()
	if r.err != nil {
		return 0, false
	}
	const signBit = 0x40
	negative := before[len(before)-len(r.rest)-1]&signBit != 0
	return offset, !negative && r.number() == opEnd
}
