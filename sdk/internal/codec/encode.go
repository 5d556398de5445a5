package codec

import (
	"bytes"
	"encoding"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"kpkg.dev/kpkg/sdk/internal/jsontext"
)

// maxDepth turns a value that contains itself into an error.
const maxDepth = 1000

// kinded is a type of sdk/k8s that is a whole object.
type kinded interface {
	TypeMeta() (apiVersion, kind string)
}

// Marshal returns v as one line of JSON. The objects of sdk/k8s get their
// apiVersion and kind. A json.RawMessage is trusted to be valid.
func Marshal(v any) ([]byte, error) {
	var e encoder
	e.value(reflect.ValueOf(v), 0)
	return e.out, e.err
}

type encoder struct {
	out []byte
	err error
}

func (e *encoder) value(v reflect.Value, depth int) {
	kind := v.Kind()
	switch {
	case e.err != nil:
		return
	case depth > maxDepth:
		e.err = errors.New("the value contains itself")
		return
	case kind == reflect.Invalid:
		e.out = append(e.out, "null"...)
		return
	case kind == reflect.Pointer || kind == reflect.Interface:
		e.value(v.Elem(), depth+1)
		return
	}
	if kind == reflect.Struct && !v.CanAddr() {
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	self := withMethods(v)
	switch self := self.(type) {
	case json.RawMessage:
		e.raw(self)
		return
	case *json.RawMessage:
		e.raw(*self)
		return
	case json.Marshaler:
		e.compact(self.MarshalJSON())
		return
	case encoding.TextMarshaler:
		e.text(e.marshalText(self))
		return
	case json.Number, *json.Number:
		e.number(v.String())
		return
	}
	switch {
	case kind == reflect.String:
		e.text(v.String())
	case kind == reflect.Bool:
		e.out = strconv.AppendBool(e.out, v.Bool())
	case v.CanInt():
		e.out = strconv.AppendInt(e.out, v.Int(), 10)
	case v.CanUint():
		e.out = strconv.AppendUint(e.out, v.Uint(), 10)
	case v.CanFloat():
		e.float(v.Float(), v.Type().Bits())
	case kind == reflect.Struct:
		e.object(v, self, depth)
	case (kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		e.out = append(e.out, "null"...)
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		e.out = append(slices.Grow(e.out, base64.StdEncoding.EncodedLen(v.Len())+64), '"')
		e.out = append(base64.StdEncoding.AppendEncode(e.out, v.Bytes()), '"')
	case kind == reflect.Slice || kind == reflect.Array:
		e.array(v, depth)
	case kind == reflect.Map:
		e.dictionary(v, depth)
	default:
		e.fail(&json.UnsupportedTypeError{Type: v.Type()})
	}
}

// withMethods returns nil for a type that can have none: naming the pointer to one is slow.
func withMethods(v reflect.Value) any {
	switch kind := v.Kind(); {
	case !v.CanInterface(): // an embedded struct whose type is not exported
		return nil
	case kind == reflect.Pointer:
		return v.Interface()
	case kind != reflect.Struct && v.Type().PkgPath() == "":
		return nil
	case v.CanAddr():
		return v.Addr().Interface()
	default:
		return v.Interface()
	}
}

// fail keeps the first error.
func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// compact checks JSON that others wrote, and appends it as one line.
func (e *encoder) compact(data []byte, err error) {
	e.fail(err)
	out := bytes.NewBuffer(e.out)
	e.fail(json.Compact(out, data))
	e.out = out.Bytes()
}

func (e *encoder) marshalText(value encoding.TextMarshaler) string {
	text, err := value.MarshalText()
	e.fail(err)
	return string(text)
}

func (e *encoder) number(text string) {
	if text == "" {
		text = "0"
	}
	if !isNumber([]byte(text)) {
		e.fail(fmt.Errorf("%q is not a number", text))
	}
	e.out = append(e.out, text...)
}

// float has an exponent only where JavaScript does, so that a whole number reads as an integer.
func (e *encoder) float(f float64, bitSize int) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		e.fail(fmt.Errorf("JSON has no number %v", f))
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || 0 < size && size < 1e-6 {
		format = 'e'
	}
	e.out = strconv.AppendFloat(e.out, f, format, -1, bitSize)
}

func (e *encoder) raw(data json.RawMessage) {
	switch {
	case data == nil:
		e.out = append(e.out, "null"...)
	case len(data) == 0 || bytes.IndexByte(data, '\n') >= 0:
		e.compact(data, nil)
	default:
		e.out = append(e.out, data...)
	}
}

// shortEscapes holds the letter that follows the backslash, for the characters that are common in text files.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func (e *encoder) text(s string) {
	out := append(slices.Grow(e.out, len(s)+len(s)/8+64), '"')
	for rest := s; ; {
		n := printablePrefix(rest)
		if out = append(out, rest[:n]...); n == len(rest) {
			e.out = append(out, '"')
			return
		}
		letter := shortEscapes[rest[n]]
		if letter == 0 {
			e.out = jsontext.AppendQuote(e.out, s)
			return
		}
		out, rest = append(out, '\\', letter), rest[n+1:]
	}
}

// printablePrefix counts the ASCII characters before the first that needs an escape, eight at a time.
func printablePrefix(s string) (n int) {
	for ; n+8 <= len(s); n += 8 {
		word := binary.LittleEndian.Uint64([]byte(s[n : n+8]))
		if found := (word | (word - ones*' ') | quotesAndBackslashes(word)) & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(s) && s[n] >= ' ' && s[n] < utf8.RuneSelf && shortEscapes[s[n]] == 0 {
		n++
	}
	return n
}

// key starts a member of the object that is being written.
func (e *encoder) key(name string) {
	if e.out[len(e.out)-1] != '{' {
		e.out = append(e.out, ',')
	}
	e.text(name)
	e.out = append(e.out, ':')
}

func (e *encoder) object(v reflect.Value, self any, depth int) {
	var l layout
	names, ok := generatedNames(v.Type())
	if !ok {
		l = *layoutOf(v.Type())
	}
	var written []string // only if there are other members
	others := l.otherMembers(v)
	e.out = append(e.out, '{')
	if object, ok := self.(kinded); ok {
		apiVersion, kind := object.TypeMeta()
		e.key("apiVersion")
		e.text(apiVersion)
		e.key("kind")
		e.text(kind)
	}
	for i := range names {
		if member := v.Field(i); !member.IsZero() {
			e.key(names.of(v.Type(), i))
			e.value(member, depth+1)
		}
	}
	for i := range l.fields {
		f := &l.fields[i]
		member, err := v.FieldByIndexErr(f.Index)
		inNilPointer := err != nil
		if inNilPointer || f.omitZero && isZero(member) || f.omitEmpty && isEmpty(member) {
			continue
		}
		if len(others) > 0 {
			written = append(written, f.Name)
		}
		e.key(f.Name)
		start := len(e.out)
		e.value(member, depth+1)
		if f.quoted && string(e.out[start:]) != "null" {
			e.out = jsontext.AppendQuote(e.out[:start], string(e.out[start:]))
		}
	}
	e.others(others, written, self)
	e.out = append(e.out, '}')
}

func (e *encoder) array(v reflect.Value, depth int) {
	e.out = append(e.out, '[')
	for i := range v.Len() {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.value(v.Index(i), depth+1)
	}
	e.out = append(e.out, ']')
}

func (e *encoder) dictionary(v reflect.Value, depth int) {
	keys := make(map[string]reflect.Value, v.Len())
	for _, key := range v.MapKeys() {
		keys[e.keyName(key)] = key
	}
	e.out = append(e.out, '{')
	for _, name := range SortedKeys(keys) {
		e.key(name)
		e.value(v.MapIndex(keys[name]), depth+1)
	}
	e.out = append(e.out, '}')
}

func (e *encoder) keyName(key reflect.Value) string {
	if key.Kind() == reflect.String {
		return key.String()
	}
	self, writesText := key.Interface().(encoding.TextMarshaler)
	switch {
	case key.Kind() == reflect.Pointer && key.IsNil():
	case writesText:
		return e.marshalText(self)
	case key.CanInt():
		return strconv.FormatInt(key.Int(), 10)
	case key.CanUint():
		return strconv.FormatUint(key.Uint(), 10)
	default:
		e.fail(fmt.Errorf("a map's key can't be a %s", key.Type()))
	}
	return ""
}

func isZero(v reflect.Value) bool {
	if v.IsZero() {
		return true
	}
	z, ok := withMethods(v).(interface{ IsZero() bool })
	return ok && z.IsZero()
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}
