// Package rendering describes the rendering of a Helm chart, and makes it repeatable: what a template draws from
// chance or the clock is drawn once, and kept. It does no I/O, and links no part of Helm.
package rendering

import (
	"context"
	"encoding/json"

	"kpkg.dev/kpkg/pkgformat"
)

// Engine renders charts.
type Engine interface {
	// Render calls lookup for each `lookup` of a template. Its result is an object, a List or nil, and its error ends the rendering.
	Render(ctx context.Context, request Request, lookup func(Lookup) (json.RawMessage, error)) (Result, error)
	// Preload says that a rendering is likely to follow before ctx ends. It returns at once.
	Preload(ctx context.Context)
}

// Request is all that a rendering depends on, but for its lookups.
type Request struct {
	Files pkgformat.ChartFiles
	// Values is a JSON object. A number with no point and no exponent is an integer, and any other a float.
	Values       json.RawMessage
	Release      Release
	Capabilities Capabilities
	// Draws answers the functions of chance and time. One that it has no answer for draws a new value.
	Draws Draws
}

// Release is a template's .Release.
type Release struct {
	Name, Namespace string
	Revision        int
	IsUpgrade       bool
}

// Capabilities is a template's .Capabilities.
type Capabilities struct {
	// Version is the server's, with any vendor's suffix.
	Version string
	// APIs lists GROUP/VERSION and GROUP/VERSION/KIND.
	APIs []string
	// Assumed says that no cluster was asked, so that the APIs which `helm template` assumes are added.
	Assumed bool
}

// Lookup is a template's call of `lookup`. With no name it asks for a list.
type Lookup struct {
	APIVersion, Kind, Namespace, Name string
	// InValues says that the name is among the values, defaults included, and InUsersValues that both it and the namespace are among the user's.
	InValues, InUsersValues bool
}

// Result is a rendered chart. Each list is in the order in which Helm would apply it.
type Result struct {
	// CRDs holds the objects of the crds folders.
	CRDs, Objects, Hooks []json.RawMessage
	Notes                string
	// Draws holds those that the templates have asked for, and Slots their slots in that order.
	Draws    Draws
	Slots    []string
	Warnings []string
}
