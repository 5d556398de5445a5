//go:build base

package repoindex

import (
	"embed"
	"io/fs"
)

// embedded is written by `go run ./internal/tools/mkbase`.
//
//go:embed base
var embedded embed.FS

func baseFiles() (fs.FS, error) { return fs.Sub(embedded, "base") }
