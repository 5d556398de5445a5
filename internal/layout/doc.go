// Package layout has no code. Its test holds the direction of the module's imports.
package layout
