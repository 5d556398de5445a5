// Package bulkjson gives encoding/json's results for text that may hold megabytes of files, in a fraction of
// its time and with fewer copies. It is not for import.
package bulkjson

import (
	"bytes"
	"encoding/json"
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var (
	// encoding/json's kind of errors would take a pass of its own.
	usual     = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	unescaped = jsonv2.JoinOptions(usual, jsontext.EscapeForHTML(false))
	exact     = jsonv2.JoinOptions(usual, jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(readNumber)))
)

// Unmarshal is [json.Unmarshal], but for the types of its errors.
func Unmarshal[T any](data []byte, into *T) error { return jsonv2.Unmarshal(data, into, usual) }

// Object decodes a JSON object, with each number as a [json.Number]. The result is nil for null.
func Object(data []byte) (object map[string]any, err error) {
	err = jsonv2.Unmarshal(data, &object, exact)
	return object, err
}

func readNumber(decoder *jsontext.Decoder, into *any) error {
	if decoder.PeekKind() != jsontext.KindNumber {
		return errors.ErrUnsupported // which has it decoded as usual
	}
	text, err := decoder.ReadValue()
	*into = json.Number(text)
	return err
}

// Marshal is [json.Marshal] for a value that holds no [json.Number]. Size is about that of the result, if known.
func Marshal[T any](value T, size int) ([]byte, error) { return marshal(value, size, usual) }

// Line is Marshal that escapes no HTML, and ends the text with a newline.
func Line[T any](value T, size int) ([]byte, error) {
	line, err := marshal(value, size, unescaped)
	return append(line, '\n'), err
}

func marshal[T any](value T, size int, options jsonv2.Options) ([]byte, error) {
	// The encoder grows a buffer that is over four fifths full.
	out := bytes.NewBuffer(make([]byte, 0, size+size/3+1024))
	err := jsonv2.MarshalWrite(out, value, options)
	return out.Bytes(), err
}
