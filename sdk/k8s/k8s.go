// Package k8s holds Kubernetes objects as plain structs, generated from k8s.io/api and the Gateway API
// without the code that makes a program large and slow to start.
//
// A field at its zero value is left out of the object. Where zero means something
// else than unset, the field is a pointer: write new(int32(0)) or new(false).
// The SDK fills in apiVersion and kind. The Kubernetes API reference describes the fields.
package k8s

import (
	"encoding/json"
	"errors"
	"strconv"

	"kpkg.dev/kpkg/sdk/internal/jsontext"
)

//go:generate go run kpkg.dev/kpkg/internal/tools/gentypes

// Ref names an object. An empty Namespace means the instance's.
type Ref struct {
	APIVersion string
	Kind       string
	Namespace  string
	Name       string
}

// Ref returns r, so that a Ref goes wherever an object can be named.
func (r Ref) Ref() Ref { return r }

func (m *ObjectMeta) ref(apiVersion, kind string) Ref {
	return Ref{APIVersion: apiVersion, Kind: kind, Namespace: m.Namespace, Name: m.Name}
}

// Quantity is an amount, such as "250m" or "1Gi".
type Quantity string

// UnmarshalJSON accepts a string or a number.
func (q *Quantity) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, (*string)(q)) }

// IntOrString is a number such as "8080", which is sent as one, or text such as "http" or "25%".
type IntOrString string

// Int returns n as an IntOrString.
func Int(n int32) IntOrString { return IntOrString(strconv.Itoa(int(n))) }

// MarshalJSON writes a number if the text is one.
func (v IntOrString) MarshalJSON() ([]byte, error) {
	if n, err := strconv.ParseInt(string(v), 10, 32); err == nil {
		return strconv.AppendInt(nil, n, 10), nil
	}
	return jsontext.AppendQuote(nil, string(v)), nil
}

// UnmarshalJSON accepts a string or a number.
func (v *IntOrString) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, (*string)(v)) }

// Time is a time in the form of RFC 3339.
type Time string

// RawJSON is a value that has no fixed shape.
type RawJSON = json.RawMessage

// OtherFields, in a type from `kpkg types`, holds the members that the struct's fields don't: those that it has no field for, and those
// at a zero value that their field would leave out. So an object that is read loses nothing when it is applied. A field that is set wins.
type OtherFields map[string]RawJSON

func unmarshalScalar(data []byte, into *string) error {
	if len(data) > 0 && (data[0] == '-' || '0' <= data[0] && data[0] <= '9') {
		*into = string(data)
		return nil
	}
	if string(data) == "null" {
		return nil
	}
	text, err := jsontext.Unquote(data)
	if err != nil {
		return errors.New("the value is neither a string nor a number")
	}
	*into = string(text)
	return nil
}
