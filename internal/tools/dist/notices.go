package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// goPackage is a part of what `go list -json` prints.
type goPackage struct {
	Dir, Root string
	// Module is nil in the standard library.
	Module *goModule
}

type goModule struct {
	Path, Version string
	Main          bool
}

// noticesFor returns the licences of all that is compiled into the binary, and into the base packages inside it.
func noticesFor(p platform) ([]byte, error) {
	var packages []goPackage
	for target, pattern := range map[platform]string{p: "./cmd/kpkg", {"wasip1", "wasm"}: "./packages/..."} {
		out, err := target.goTool("list", "-tags", "base", "-deps", "-json=Dir,Root,Module", pattern)
		if err != nil {
			return nil, err
		}
		for list := json.NewDecoder(bytes.NewReader(out)); list.More(); {
			var pkg goPackage
			if err := list.Decode(&pkg); err != nil {
				return nil, err
			}
			packages = append(packages, pkg)
		}
	}
	return notices(packages)
}

var (
	licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying)([.-]|$)`)
	noticeName  = regexp.MustCompile(`(?i)^(notice|patents)([.-]|$)`)
)

// notices gives each distinct text once, under the names of the files that have it.
func notices(packages []goPackage) ([]byte, error) {
	files := map[string]string{} // label to path
	for _, pkg := range packages {
		if pkg.Module == nil || !pkg.Module.Main {
			if err := pkg.addLegalFiles(files); err != nil {
				return nil, err
			}
		}
	}
	var texts []string
	labels := map[string][]string{}
	for _, label := range slices.Sorted(maps.Keys(files)) {
		data, err := os.ReadFile(files[label])
		if err != nil {
			return nil, err
		}
		text := strings.TrimRight(string(data), "\r\n")
		if labels[text] == nil {
			texts = append(texts, text)
		}
		labels[text] = append(labels[text], label)
	}
	out := []byte("kpkg contains the software below, under these licences and notices.\n")
	rule := strings.Repeat("=", 80)
	for _, text := range texts {
		out = fmt.Appendf(out, "\n%s\n%s\n%s\n\n%s\n", rule, strings.Join(labels[text], "\n"), rule, text)
	}
	return out, nil
}

// addLegalFiles looks in each folder from the package's up to its module's, as code that a module has copied keeps its own licence.
func (pkg goPackage) addLegalFiles(files map[string]string) error {
	owner := "Go"
	if pkg.Module != nil {
		owner = pkg.Module.Path + " " + pkg.Module.Version
	}
	folder, err := filepath.Rel(pkg.Root, pkg.Dir)
	if err != nil {
		return err
	}
	for licensed := false; ; folder = filepath.Dir(folder) {
		entries, err := os.ReadDir(filepath.Join(pkg.Root, folder))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			license := licenseName.MatchString(entry.Name())
			legal := license || noticeName.MatchString(entry.Name())
			if entry.IsDir() || filepath.Ext(entry.Name()) == ".go" || !legal {
				continue
			}
			name := filepath.Join(folder, entry.Name())
			files[owner+": "+filepath.ToSlash(name)], licensed = filepath.Join(pkg.Root, name), licensed || license
		}
		if folder == "." && !licensed {
			return fmt.Errorf("%s has no licence file in %s, so kpkg can't be shipped with it", owner, pkg.Root)
		}
		if folder == "." {
			return nil
		}
	}
}
