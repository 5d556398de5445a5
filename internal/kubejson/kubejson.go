// Package kubejson decodes objects as Kubernetes' own JSON package does, but in one pass:
// a number is an int64 if it can be one, of a repeated key the last counts, and invalid UTF-8 is replaced.
package kubejson

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Object decodes a text that is one JSON object. The result is nil for null.
func Object(data []byte) (map[string]any, error) {
	stream := NewStream(bytes.NewBuffer(data))
	fields, err := stream.Next()
	if err == nil && len(bytes.Trim(data[stream.tokens.InputOffset():], " \t\r\n")) > 0 {
		return nil, errors.New("more follows the JSON object")
	}
	return fields, err
}

// Stream decodes JSON objects that follow one another.
type Stream struct{ tokens *jsontext.Decoder }

// NewStream returns a stream that reads from r.
func NewStream(r io.Reader) Stream {
	return Stream{jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
}

// Next returns the next object, as soon as that has ended.
func (s Stream) Next() (map[string]any, error) {
	value, err := s.value()
	fields, isObject := value.(map[string]any)
	if value != nil && !isObject {
		return nil, errors.New("the JSON is not an object")
	}
	return fields, err
}

// value recurses no deeper than the decoder allows, which is 10,000 levels.
func (s Stream) value() (any, error) {
	token, err := s.tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case jsontext.KindBeginObject:
		return s.members()
	case jsontext.KindBeginArray:
		return s.items()
	case jsontext.KindString:
		return token.String(), nil
	case jsontext.KindNumber:
		return number(token.String())
	case jsontext.KindTrue, jsontext.KindFalse:
		return token.Bool(), nil
	}
	return nil, nil
}

func (s Stream) members() (any, error) {
	fields := map[string]any{}
	for {
		token, err := s.tokens.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == jsontext.KindEndObject {
			return fields, nil
		}
		name := token.String() // the token lasts only until the next is read
		fields[name], err = s.value()
		if err != nil {
			return nil, err
		}
	}
}

func (s Stream) items() (any, error) {
	items := []any{}
	for s.tokens.PeekKind() != jsontext.KindEndArray {
		item, err := s.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := s.tokens.ReadToken()
	return items, err
}

func number(text string) (any, error) {
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return integer, nil
	}
	return strconv.ParseFloat(text, 64)
}
