package sdk

import (
	"encoding/json"
	"errors"

	"kpkg.dev/kpkg/sdk/internal/codec"
)

// Marshal is json.Marshal, but gives Kubernetes objects their apiVersion and kind. Use it to fill a [k8s.RawJSON].
// A program that has this and [Unmarshal] in place of encoding/json's functions is 300 KB smaller.
func Marshal(value any) ([]byte, error) { return codec.Marshal(value) }

// Unmarshal is json.Unmarshal, but fills the [k8s.OtherFields] of generated types. A [k8s.RawJSON] shares memory with data.
func Unmarshal(data []byte, into any) error {
	if !json.Valid(data) {
		return errors.New("the text is not JSON")
	}
	return codec.Unmarshal(data, into)
}
