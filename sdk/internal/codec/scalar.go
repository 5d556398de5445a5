package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
)

// valid is skip for a value that must be well-formed throughout.
func (d *decoder) valid() ([]byte, error) {
	data, err := d.skip()
	if err == nil && !json.Valid(data) {
		err = d.malformed()
	}
	return data, err
}

// null clears what can be nil, and leaves the rest as it is.
func (d *decoder) null(v reflect.Value) error {
	data, err := d.skip()
	if err != nil || string(data) != "null" {
		return d.malformed()
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		if v.CanSet() {
			v.SetZero()
		}
	}
	return nil
}

// scalar reads a boolean or a number. Anything else is of the wrong type for v.
func (d *decoder) scalar(v reflect.Value) error {
	data, err := d.valid()
	if err != nil {
		return err
	}
	isBool := data[0] == 't' || data[0] == 'f'
	switch {
	case isBool && v.Kind() == reflect.Bool:
		v.SetBool(data[0] == 't')
	case !setNumber(v, string(data)):
		return wrongType(data, v.Type())
	}
	return nil
}

// setNumber reports false unless v is a number that can hold the text's value.
func setNumber(v reflect.Value, text string) bool {
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
		return err == nil
	case v.CanUint():
		n, err := strconv.ParseUint(text, 10, v.Type().Bits())
		v.SetUint(n)
		return err == nil
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, v.Type().Bits())
		v.SetFloat(n)
		return err == nil
	default:
		return false
	}
}

func (d *decoder) textInto(self encoding.TextUnmarshaler, v reflect.Value) error {
	if d.peek() != '"' {
		data, err := d.valid()
		if err != nil {
			return err
		}
		return wrongType(data, v.Type())
	}
	text, err := d.text()
	if err != nil {
		return err
	}
	return self.UnmarshalText(text)
}

// numberInto takes a number in quotes too.
func (d *decoder) numberInto(number *json.Number) error {
	data, err := d.valid()
	if err != nil {
		return err
	}
	digits := data
	if data[0] == '"' {
		digits = data[1 : len(data)-1]
	}
	if !isNumber(digits) {
		return wrongType(data, reflect.TypeFor[json.Number]())
	}
	*number = json.Number(digits)
	return nil
}

func isNumber(text []byte) bool {
	_, err := strconv.ParseFloat(string(text), 64)
	return (err == nil || errors.Is(err, strconv.ErrRange)) && json.Valid(text)
}

// wrongType is the error for valid JSON that a type can't hold.
func wrongType(data []byte, t reflect.Type) error {
	var what string
	switch data[0] {
	case '{':
		what = "object"
	case '[':
		what = "array"
	case '"':
		what = "string"
	case 't', 'f':
		what = "bool"
	default:
		what = "number " + string(data)
	}
	return &json.UnmarshalTypeError{Value: what, Type: t}
}
