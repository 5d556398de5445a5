package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"kpkg.dev/kpkg/charts/rendering"
)

// chanceFuncs are the functions of Sprig that give another result each time.
var chanceFuncs = []string{
	"randAlphaNum", "randAlpha", "randNumeric", "randAscii", "randBytes", "randInt", "uuidv4", "shuffle", "bcrypt", "htpasswd", "encryptAES",
	"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
}

// dateFuncs maps the functions that take the present for a date which is none to the position of that argument.
var dateFuncs = map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0}

// drawer answers the functions of chance and time from what was drawn before.
type drawer struct {
	given, used rendering.Draws
	// order holds the slots of used.
	order []string
	position
}

func newDrawer(given rendering.Draws) *drawer {
	d := &drawer{given: given, used: rendering.Draws{}}
	d.enter("")
	return d
}

func (d *drawer) funcs() template.FuncMap {
	original := sprig.TxtFuncMap()
	funcs := template.FuncMap{
		"kpkgEnter": d.enter, "kpkgLeave": d.leave, "kpkgOpen": d.open, "kpkgItem": d.nextItem, "kpkgClose": d.close,
		"now": d.now, "ago": d.ago, "keys": sortedKeys, "values": sortedValues,
	}
	for _, name := range chanceFuncs {
		funcs[name] = d.remembering(name, reflect.ValueOf(original[name]))
	}
	for name, position := range dateFuncs {
		funcs[name] = d.withKeptDate(reflect.ValueOf(original[name]), position)
	}
	return funcs
}

// draw sets value, which is a pointer, to the slot's draw. If there is none it calls fresh, which sets value or reports false.
func (d *drawer) draw(slot, function string, value any, fresh func() bool) {
	if _, again := d.used[slot]; !again {
		d.order = append(d.order, slot)
	}
	for _, draws := range []rendering.Draws{d.used, d.given} {
		if draw, drawn := draws[slot]; drawn && json.Unmarshal(draw.Value, value) == nil {
			d.used[slot] = draw
			return
		}
	}
	if fresh() {
		encoded, _ := json.Marshal(value) // text, a number, a time or a key pair
		d.used[slot] = rendering.Draw{Func: function, Value: encoded}
	}
}

// remembering wraps a function that returns a value, and perhaps an error.
func (d *drawer) remembering(name string, function reflect.Value) any {
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		value := reflect.New(function.Type().Out(0))
		results := []reflect.Value{value.Elem(), reflect.Zero(reflect.TypeFor[error]())}[:function.Type().NumOut()]
		d.draw(d.nextSlot(describeCall(name, args)), name, value.Interface(), func() bool {
			results = function.Call(args)
			value.Elem().Set(results[0])
			return len(results) == 1 || results[1].IsNil()
		})
		return results
	}).Interface()
}

// describeCall gives a digest of the arguments, as one may be a password, or a CA with its key.
func describeCall(function string, args []reflect.Value) string {
	sum := sha256.New()
	for _, arg := range args {
		fmt.Fprintf(sum, "%v\x00", arg)
	}
	return fmt.Sprintf("%s %.8x", function, sum.Sum(nil))
}

func (d *drawer) now() (now time.Time) {
	d.draw(rendering.ClockSlot, "now", &now, func() bool {
		now = time.Now().UTC()
		return true
	})
	return now
}

// dateOf is the time that Sprig takes a value for.
func (d *drawer) dateOf(value any) time.Time {
	switch value := value.(type) {
	case time.Time:
		return value
	case *time.Time:
		return *value
	case int, int32, int64:
		return time.Unix(reflect.ValueOf(value).Int(), 0)
	}
	return d.now()
}

func (d *drawer) ago(date any) string {
	return d.now().Sub(d.dateOf(date)).Round(time.Second).String()
}

func (d *drawer) withKeptDate(function reflect.Value, position int) any {
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		args[position] = reflect.ValueOf(d.dateOf(args[position].Interface()))
		return function.Call(args)
	}).Interface()
}

// sortedKeys and sortedValues replace Sprig's, whose order is random.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
