package ssa

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Conflict is a field that an apply would take from another manager.
type Conflict struct{ Field, Manager string }

var conflictManager = regexp.MustCompile(`conflict with ("(?:[^"\\]|\\.)*")`)

// Conflicts returns the conflicts for which an apply failed, if it did.
func Conflicts(err error) []Conflict {
	var conflicts []Conflict
	for _, cause := range causes(err) {
		if match := conflictManager.FindStringSubmatch(cause.Message); cause.Type == metav1.CauseTypeFieldManagerConflict && match != nil {
			manager, _ := strconv.Unquote(match[1]) // the server quotes as Go does
			conflicts = append(conflicts, Conflict{cause.Field, manager})
		}
	}
	return conflicts
}

// The server has no code for an immutable field, only these wordings.
var immutableWordings = []string{"immutable", "may not change", "cannot change", "updates to statefulset spec", "pod updates may not"}

// ImmutableFields returns the fields for whose change a write was refused, if it was.
func ImmutableFields(err error) []string {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	var fields []string
	for _, cause := range causes(err) {
		if slices.ContainsFunc(immutableWordings, func(w string) bool { return strings.Contains(cause.Message, w) }) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

var schemaFault = regexp.MustCompile(`(?s)failed to create typed patch object \(.*?\): (.*)`)

// SchemaFault returns the fields for which an apply was refused as unknown or mistyped, if it was.
func SchemaFault(err error) (string, bool) {
	if match := schemaFault.FindStringSubmatch(err.Error()); match != nil {
		return match[1], true
	}
	return "", false
}

func causes(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}
