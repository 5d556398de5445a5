// Package kpkg holds the SDK's source, for `kpkg new` to hand out. It is at the
// module's root because only there can both folders be embedded. It is not for import.
package kpkg

import "embed"

// Source holds go.mod, and the folders sdk and hooks/protocol.
//
//go:embed go.mod sdk hooks/protocol
var Source embed.FS
