package pkgvalues

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/strvals"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// IsChart reports whether the settings are a Helm chart's, which take any key, and which edits change as they would in Helm.
func (s *Schema) IsChart() bool { return s.root.document[keywordChart] == true }

// ChartValues are the user's values for a chart.
type ChartValues struct {
	JSON json.RawMessage
	// Integers lists the keys of the numbers that a template sees as integers. In Helm those come from --set alone,
	// and any other number is a float: it prints a million as 1e+06, and can't be compared with an integer.
	Integers []string
}

// Helm applies its flags by kind, in this order, wherever they stand on the command line.
const (
	rankFile = iota
	rankJSON
	rankSet
	rankString
	rankSetFile
	rankLiteral
	// rankOther is for --unset and secrets, which Helm lacks.
	rankOther
)

// helmEdit is an edit as Helm reads it.
type helmEdit struct {
	rank  int
	apply func(values map[string]any) error
}

// applyOver is apply, but also sets a key below one that holds a null or a scalar, which Helm's parser refuses.
func (e helmEdit) applyOver(values map[string]any) error {
	alone := map[string]any{}
	if e.rank != rankFile && e.apply(alone) == nil {
		makeRoom(values, alone)
	}
	return e.apply(values)
}

// makeRoom returns current, with an empty map or list wherever wanted has one and current has something else.
func makeRoom(current, wanted any) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		members, isMap := current.(map[string]any)
		if !isMap {
			return map[string]any{}
		}
		for name, member := range members {
			members[name] = makeRoom(member, wanted[name])
		}
	case []any:
		items, isList := current.([]any)
		if !isList {
			return []any{}
		}
		for i := range min(len(items), len(wanted)) {
			items[i] = makeRoom(items[i], wanted[i])
		}
	}
	return current
}

// either returns an edit with both its meanings. Whether the package is a chart isn't known yet,
// so an error in kpkg's own reading counts now only if Helm would refuse the input too.
func either(own Edit, ownErr error, helm helmEdit) (Edit, error) {
	if ownErr != nil {
		if errors.Is(ownErr, sops.ErrEncrypted) || helm.apply(map[string]any{}) != nil {
			return Edit{}, ownErr
		}
		own = Edit{apply: func(shape, map[string]any) error { return ownErr }}
	}
	own.helm = &helm
	return own, nil
}

func helmFlag(rank int, flag, arg string, parse func(string, map[string]any) error) helmEdit {
	return helmEdit{rank, func(values map[string]any) error {
		if !utf8.ValidString(arg) {
			return fmt.Errorf("%s is not UTF-8 text", flag)
		}
		if err := parse(arg, values); err != nil {
			// Helm's message may quote part of a value, which may be a password.
			key, _, _ := strings.Cut(arg, "=")
			return fmt.Errorf(`Helm can't read %s %.100s: write KEY=VALUE, with \, for a comma and \. for a dot in a key; or use --set-literal`, flag, key) //nolint:staticcheck // Helm is a name
		}
		return nil
	}}
}

func mergeJSON(text string, values map[string]any) error {
	var more map[string]any
	err := json.Unmarshal([]byte(text), &more)
	mergeInto(values, more)
	return err
}

func helmSetFile(arg string, read map[string][]byte) helmEdit {
	return helmEdit{rankSetFile, func(values map[string]any) error {
		err := strvals.ParseIntoFile(arg, values, func(name []rune) (_ any, err error) {
			data, isRead := read[string(name)]
			if !isRead {
				data, err = yamldoc.ReadFile(string(name))
				read[string(name)] = data
			}
			if err == nil {
				err = sops.RefuseFile(string(name), data)
			}
			if err == nil && !utf8.Valid(data) {
				err = fmt.Errorf("%s is not UTF-8 text: give a chart binary data in base64", string(name))
			}
			if err != nil {
				delete(read, string(name))
			}
			return string(data), err
		})
		if err != nil {
			return fmt.Errorf("--set-file: %w", err)
		}
		return nil
	}}
}

// helmFile reads values as YAML 1.1, in which a repeated key is no error, and merges the file's documents.
func helmFile(name string, data []byte) helmEdit {
	return helmEdit{rankFile, func(values map[string]any) error {
		text, err := yamldoc.DecodeText(name, data)
		if err != nil {
			return err
		}
		if len(data) > yamldoc.MaxBytes {
			return fmt.Errorf("%s is larger than the limit of %d MiB", name, yamldoc.MaxBytes>>20)
		}
		// The reader loses a last line that fills its buffer and has no end.
		if !bytes.HasSuffix(text, []byte("\n")) {
			text = append(slices.Clip(text), '\n')
		}
		documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
		for {
			document, err := documents.Read()
			if errors.Is(err, io.EOF) {
				return nil
			}
			var more map[string]any
			if err == nil {
				err = yaml.Unmarshal(document, &more)
			}
			if err != nil {
				return fmt.Errorf("%s must hold lines of key: value, as Helm reads them: %w", name, err)
			}
			mergeInto(values, more)
		}
	}}
}

// mergeInto merges maps, and replaces all else. A null stays, as it tells Helm to drop the chart's default.
func mergeInto(values, more map[string]any) {
	for key, value := range more {
		inner, isMap := value.(map[string]any)
		earlier, wasMap := values[key].(map[string]any)
		if isMap && wasMap {
			mergeInto(earlier, inner)
		} else {
			values[key] = value
		}
	}
}

// EditChart is [Schema.Edit] for a chart.
func (s *Schema) EditChart(stored ChartValues, edits []Edit) (ChartValues, error) {
	values, err := stored.decode()
	if err != nil {
		return stored, err
	}
	rank := func(e Edit) int {
		if e.helm == nil {
			return rankOther
		}
		return e.helm.rank
	}
	for _, edit := range slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return rank(a) - rank(b) }) {
		if edit.helm != nil {
			err = edit.helm.applyOver(values)
		} else {
			err = edit.apply(s.root, values)
		}
		if err != nil {
			return stored, err
		}
	}
	var edited ChartValues
	mapLeaves(nil, values, func(at yamldoc.KeyPath, leaf any) any {
		if _, isInteger := leaf.(int64); isInteger {
			edited.Integers = append(edited.Integers, at.String())
		}
		return leaf
	})
	slices.Sort(edited.Integers)
	edited.JSON, err = encodeValues(values)
	return edited, err
}

// decode returns the values with each number as an int64 or a float64.
func (v ChartValues) decode() (map[string]any, error) {
	values, err := decodeObject(v.JSON)
	if err != nil {
		return nil, fmt.Errorf("the stored values are not a JSON object: %w", err)
	}
	mapLeaves(nil, values, func(at yamldoc.KeyPath, leaf any) any {
		number, isNumber := leaf.(json.Number)
		if !isNumber {
			return leaf
		}
		if integer, err := number.Int64(); err == nil && slices.Contains(v.Integers, at.String()) {
			return integer
		}
		float, _ := number.Float64() // out of range it is infinite, which encoding refuses
		return float
	})
	return values, nil
}

// Typed returns the values as JSON in which a float has a point or an exponent, and an integer has neither.
func (v ChartValues) Typed() (json.RawMessage, error) {
	values, err := v.decode()
	if err != nil {
		return nil, err
	}
	mapLeaves(nil, values, func(_ yamldoc.KeyPath, leaf any) any {
		if float, isFloat := leaf.(float64); isFloat {
			return json.Number(strconv.FormatFloat(float, 'e', -1, 64))
		}
		return leaf
	})
	return yamldoc.EncodeJSON(values)
}

// HelmValues returns the values of a Helm release, whose record doesn't say which numbers were integers.
// That shows only in one of a million or more, so such a one counts as an integer unless the manifest has it as a float.
func HelmValues(config json.RawMessage, manifest string) (ChartValues, error) {
	values, err := ChartValues{JSON: config}.decode()
	if err != nil {
		return ChartValues{}, err
	}
	var found ChartValues
	mapLeaves(nil, values, func(at yamldoc.KeyPath, leaf any) any {
		float, _ := leaf.(float64)
		printed := fmt.Sprint(float)
		if strings.Contains(printed, "e+") && !strings.Contains(manifest, printed) {
			found.Integers = append(found.Integers, at.String())
		}
		return leaf
	})
	slices.Sort(found.Integers)
	found.JSON = config
	return found, nil
}

// mapLeaves replaces, in place, each scalar within a value.
func mapLeaves(at yamldoc.KeyPath, value any, replace func(yamldoc.KeyPath, any) any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			value[name] = mapLeaves(at.Member(name), member, replace)
		}
		return value
	case []any:
		for i, item := range value {
			value[i] = mapLeaves(at.Index(strconv.Itoa(i)), item, replace)
		}
		return value
	}
	return replace(at, value)
}

// ChartSettings lists the settings in a chart's values.yaml, with their defaults.
func ChartSettings(valuesFile []byte) ([]SettingDoc, error) {
	values := map[string]any{}
	if err := helmFile("values.yaml", valuesFile).apply(values); err != nil {
		return nil, err
	}
	var docs []SettingDoc
	shape{}.walk(nil, values, func(here shape, at yamldoc.KeyPath, value any) bool {
		members, _ := value.(map[string]any)
		if len(members) > 0 || len(at) == 0 {
			return true
		}
		docs = append(docs, SettingDoc{Key: at.String(), Type: typeOfDefault(value), Default: here.summarise(value)})
		return false
	})
	return docs, nil
}

func typeOfDefault(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case float64:
		return "number"
	case []any:
		return "list"
	case map[string]any:
		return "map"
	}
	return "any"
}
