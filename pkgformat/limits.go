package pkgformat

import "fmt"

// Limits on what kpkg reads. docs/packages.md and docs/values.md state them.
const (
	MaxDocumentBytes = 48 << 20 // one YAML or JSON file
	MaxDepth         = 100      // nesting within it
	MaxNodes         = 2 << 20  // keys and values in it, with aliases expanded

	MaxFilesBytes  = 32 << 20 // the file or folder of one --set-file
	MaxFiles       = 10000    // files and folders in it
	MaxValuesBytes = 48 << 20 // all of an instance's values, as JSON

	MaxManifestBytes   = 1 << 20   // an OCI manifest or index
	MaxMetadataBytes   = 4 << 20   // the config blob, schema included
	MaxCompressedBytes = 128 << 20 // a program as stored
	MaxProgramBytes    = 256 << 20 // a program as run
	MaxPlatforms       = 16        // manifests in a native package's index
	MaxArchiveBytes    = 512 << 20 // a .kpkg file

	maxManifestFileBytes = 1 << 20
)

func formatSize(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.4g MiB", float64(bytes*10>>20)/10)
	case bytes >= 1<<10:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return count(bytes, "byte")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
