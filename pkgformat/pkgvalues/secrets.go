package pkgvalues

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

func parseWholeKey(key string) (yamldoc.KeyPath, error) {
	path, rest, err := yamldoc.ParseKey(key)
	if err == nil && rest != "" {
		err = errors.New(`it holds an "="`)
	}
	if err != nil {
		return nil, fmt.Errorf("%.60q is not a setting's key: %w", key, err)
	}
	return path, nil
}

// SetSecret gives a key a value that no error may quote.
func SetSecret(key string, value []byte) (Edit, error) {
	path, err := parseWholeKey(key)
	return assign(path, func(s shape, at yamldoc.KeyPath) (any, error) {
		s.secret = true
		switch {
		case s.base64():
			return base64.StdEncoding.EncodeToString(value), nil
		case !utf8.Valid(value):
			return nil, fmt.Errorf("%s takes text, and the secret for it is not UTF-8", at)
		case s.document[keywordChart] == true:
			return string(value), nil
		}
		return s.fromText(at, string(value))
	}), err
}

// Secrecy returns an edit that changes nothing. It stands among the secrets for a key that another edit sets.
func Secrecy(key yamldoc.KeyPath) Edit {
	return Edit{key: key.String(), apply: func(shape, map[string]any) error { return nil }}
}

// Keep gives a key the value that it has among stored values. It reports whether it has one.
func Keep(key string, stored json.RawMessage) (Edit, bool) {
	path, keyErr := parseWholeKey(key)
	values, err := decodeObject(stored)
	var value any = values
	for _, segment := range path {
		switch container := value.(type) {
		case map[string]any:
			value = container[segment.Name]
		case []any:
			value = nil
			if i, err := strconv.Atoi(segment.Name); err == nil && i >= 0 && i < len(container) {
				value = container[i]
			}
		default:
			value = nil
		}
	}
	return assign(path, func(shape, yamldoc.KeyPath) (any, error) { return clone(value), nil }), keyErr == nil && err == nil && value != nil
}
