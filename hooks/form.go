package hooks

import (
	"bytes"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"

	"kpkg.dev/kpkg/hooks/confine"
)

// form is a confined module as wazero is given it.
type form struct {
	binary []byte
	// polls says that it is the core of a [confine.Division], and so asks the host whether to stop.
	polls bool
	// parts holds that division's parts, if they are to be compiled.
	parts [][]byte
}

// formToCompile prefers the faster forms, if what they add keeps the module within the limits.
func formToCompile(confined *confine.Module, called []int) form {
	if split := confined.Split(); split != nil {
		if len(called) > 0 && split.MayCompileDivided() {
			return formOf(split.Around(called))
		}
		if whole := formOf(split.Whole()); confine.MayCompile(whole.binary) {
			return whole
		}
	}
	return form{binary: confined.Binary}
}

func formOf(division *confine.Division) form {
	f := form{binary: division.Core(), polls: true}
	for part := range division.Parts() {
		f.parts = append(f.parts, division.Part(part))
	}
	return f
}

// binaryFiles names the file of a form's binary, by [form.polls].
var binaryFiles = map[bool]string{false: "confined.wasm", true: "core.wasm"}

// partsFile holds all of a form's parts, so that an entry which is being deleted can't seem to have fewer.
const partsFile = "parts.gob"

// write puts the form in a cache entry. Wazero needs the modules to find their machine
// code, and this copy saves fetching, decompressing and confining the program on every run.
func (f form) write(dir string) error {
	var parts bytes.Buffer
	return errors.Join(
		gob.NewEncoder(&parts).Encode(f.parts),
		os.WriteFile(filepath.Join(dir, partsFile), parts.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, binaryFiles[f.polls]), f.binary, 0o600))
}

// readForm reads the parts too, as the entry may be gone by the time that one is called.
func readForm(dir string) (f form, err error) {
	parts, err := os.Open(filepath.Join(dir, partsFile))
	if err != nil {
		return form{}, err
	}
	if err := errors.Join(gob.NewDecoder(parts).Decode(&f.parts), parts.Close()); err != nil {
		return form{}, err
	}
	for polls, name := range binaryFiles {
		f.polls = polls
		f.binary, err = os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			break
		}
	}
	return f, err
}
