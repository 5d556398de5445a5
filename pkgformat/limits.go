package pkgformat

import (
	"bytes"
	"fmt"
)

// Limits on packages, and on the JSON that kpkg reads. docs/limits.md states them.
const (
	MaxManifestBytes   = 1 << 20   // an OCI manifest or index
	MaxMetadataBytes   = 4 << 20   // the config blob, schema included
	MaxCompressedBytes = 128 << 20 // a program as stored
	MaxProgramBytes    = 256 << 20 // a program as run
	MaxPlatforms       = 16        // manifests in a native package's index
	MaxArchiveBytes    = 512 << 20 // a .kpkg file

	MaxChartBytes         = 32 << 20  // a chart's archive, or the files of its folder
	MaxUnpackedChartBytes = 100 << 20 // as in Helm
	MaxChartFiles         = 20_000

	MaxJSONItems  = 8_000_000 // in all the lists and objects of an index, a record or a protocol message
	MaxJSONLength = 500_000   // in one of them

	maxManifestFileBytes = 1 << 20
)

// CheckJSON refuses JSON that would take far more memory to decode than its size suggests. It leaves syntax to the decoder.
func CheckJSON(data []byte) error {
	if len(data) < MaxJSONLength {
		return nil
	}
	const decoderDepth = 10_000 // past which encoding/json refuses
	lengths, total := []int{0}, 0
	for i := 0; i < len(data) && len(lengths) <= decoderDepth+1; i++ {
		switch last := len(lengths) - 1; data[i] {
		case '"':
			i = closingQuote(data, i)
		case '[', '{':
			lengths, total = append(lengths, 1), total+1
		case ']', '}':
			lengths = lengths[:max(last, 1)]
		case ',':
			total++
			lengths[last]++
			if lengths[last] > MaxJSONLength {
				return fmt.Errorf("a list or map in it is longer than the limit of %d items", MaxJSONLength)
			}
		}
	}
	if total > MaxJSONItems {
		return fmt.Errorf("it has more than the limit of %d items", MaxJSONItems)
	}
	return nil
}

// closingQuote returns where the string that opens at start ends, or else the end of data.
func closingQuote(data []byte, start int) int {
	for end := start; ; {
		next := bytes.IndexByte(data[end+1:], '"')
		if next < 0 {
			return len(data)
		}
		end += 1 + next
		if backslashes := end - len(bytes.TrimRight(data[:end], `\`)); backslashes%2 == 0 {
			return end
		}
	}
}
