package author

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg"
)

const (
	// SDKFolder is where a package keeps its copy of the SDK.
	SDKFolder = "kpkg-sdk"
	// sumsFile lists what kpkg wrote there, as sha256sum does, so that an update can tell an author's edits.
	sumsFile = "SHA256SUMS"
)

var (
	goDirective = regexp.MustCompile(`(?m)^go \S+`)
	replacesSDK = regexp.MustCompile(`(?m)^\s*(replace\s+)?kpkg\.dev/kpkg\s.*=>\s*"?\./` + SDKFolder + `/?"?(\s|$)`)
)

// files holds contents by slash-separated path.
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// sdkFiles returns the SDK that this binary was built with, as a module of its own.
func sdkFiles() (files, error) {
	sdk := files{}
	err := fs.WalkDir(kpkg.Source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == "testdata":
			return fs.SkipDir
		case !entry.IsDir() && !strings.HasSuffix(name, "_test.go"):
			sdk[name], err = kpkg.Source.ReadFile(name)
		}
		return err
	})
	sdk["go.mod"] = fmt.Appendf(nil, "// A copy of kpkg's SDK. `kpkg new --update-sdk` refreshes it.\nmodule kpkg.dev/kpkg\n\n%s\n", goDirective.Find(sdk["go.mod"]))
	// Git for Windows would change the line ends, and with them the checksums.
	sdk[".gitattributes"] = []byte("* -text linguist-vendored\n")
	var sums []byte
	for _, name := range sdk.names() {
		sums = fmt.Appendf(sums, "%s  %s\n", checksum(sdk[name]), name)
	}
	sdk[sumsFile] = sums
	return sdk, err
}

// UpdateSDK brings a package's copy of the SDK to this binary's, and returns how many
// files that changed. It changes none if the author has edited one that it would.
func UpdateSDK(dir string) (changed int, err error) {
	if _, err := ReadManifest(dir); err != nil {
		return 0, err
	}
	goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if !replacesSDK.Match(goMod) {
		return 0, fmt.Errorf("%s has no go.mod that takes the SDK from ./%s\nTo have it do so, run this there first: go mod edit -require kpkg.dev/kpkg@v0.0.0 -replace kpkg.dev/kpkg=./%[2]s", dir, SDKFolder)
	}
	sdk, err := sdkFiles()
	if err != nil {
		return 0, err
	}
	folder := filepath.Join(dir, SDKFolder)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return 0, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	outdated, err := outdatedFiles(root, sdk)
	if err != nil {
		return 0, fmt.Errorf("can't update %s: %w\nMove that folder away or delete it, and run this again", folder, err)
	}
	// The checksums go last, so that an update that was cut short can be run again.
	for _, name := range append(outdated, sumsFile) {
		data, stays := sdk[name]
		if stays {
			err = replaceFile(root, name, data)
		} else {
			err = root.Remove(name)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(outdated), nil
}

// outdatedFiles lists what to write or delete.
func outdatedFiles(root *os.Root, sdk files) ([]string, error) {
	list, err := root.ReadFile(sumsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	written, known := map[string]string{}, maps.Clone(sdk)
	for line := range strings.Lines(string(list)) {
		sum, name, ok := strings.Cut(strings.TrimSpace(line), "  ")
		if !ok {
			return nil, fmt.Errorf("%s is not a list of checksums", sumsFile)
		}
		written[name], known[name] = sum, sdk[name]
	}
	delete(known, sumsFile)
	var outdated []string
	for _, name := range known.names() {
		wanted, stays := sdk[name]
		switch data, err := root.ReadFile(name); {
		case errors.Is(err, fs.ErrNotExist):
			if stays {
				outdated = append(outdated, name)
			}
		case err != nil:
			return nil, err
		case stays && bytes.Equal(data, wanted):
		case checksum(data) == written[name]:
			outdated = append(outdated, name)
		default:
			return nil, fmt.Errorf("%s has edits, which would be lost", name)
		}
	}
	return outdated, nil
}

func replaceFile(root *os.Root, name string, data []byte) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	const partial = ".partial"
	if err := root.WriteFile(partial, data, 0o666); err != nil {
		return err
	}
	return root.Rename(partial, name)
}
