package sync

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Inputs says where a file, and all that it names, is read from. The zero value is this machine.
type Inputs struct {
	// Checkout, if set, holds all the files. Their names, in arguments and messages, then start at its root.
	Checkout *source.Checkout
	// Confined keeps the file from the environment, and from having code compiled. It goes with a Checkout.
	Confined bool
}

// onDisk returns where a named file or folder is.
func (in Inputs) onDisk(name string) (string, error) {
	if in.Checkout == nil {
		return name, nil
	}
	return in.Checkout.Path(filepath.ToSlash(filepath.Clean(name)))
}

// named takes the checkout's place in the cache out of an error, which may be nil.
func (in Inputs) named(err error) error {
	if err == nil || in.Checkout == nil {
		return err
	}
	return message.Reword(err, strings.ReplaceAll(err.Error(), in.Checkout.Root+string(filepath.Separator), ""))
}

func (in Inputs) readFile(name string) ([]byte, error) {
	path, err := in.onDisk(name)
	if err != nil {
		return nil, err
	}
	data, err := yamldoc.ReadFile(path)
	if in.Checkout != nil && errors.Is(err, fs.ErrNotExist) {
		return nil, message.Reword(err, fmt.Sprintf("%s has no file %s", source.Short(in.Checkout.Revision), name))
	}
	return data, in.named(err)
}

// reader reads the files of one [File], and remembers what in them was encrypted.
type reader struct {
	Inputs
	keys      sops.Keys
	decrypted map[*yaml.Node]bool
}

// inSource reports whether an entry names its package by a path in a repository or an artifact, as a record does.
func inSource(text string) bool { return source.IsOrigin(text) }

// parseInSource wants a commit or a digest, as the lock has no other way to pin such a package.
func (r *reader) parseInSource(text string) (repoindex.Spec, error) {
	address, valid := source.ParseOrigin(text)
	switch {
	case r.Confined:
		return repoindex.Spec{}, errors.New("the agent takes files only from its own source: name the package by its path there")
	case !valid || !address.IsFixed() || address.Origin() != text:
		return repoindex.Spec{}, errors.New("name a package in Git as git+URL#COMMIT:PATH, with all 40 digits of the commit and no login")
	}
	return repoindex.Spec{Kind: repoindex.SpecSource, Location: text}, nil
}

// parse decrypts a file if need be.
func (r *reader) parse(name string, data []byte) ([]yamldoc.Document, error) {
	if !sops.IsEncrypted(data) {
		if err := sops.RefuseFile(name, data); err != nil {
			return nil, err
		}
		return yamldoc.ReadManifests(name, data)
	}
	plain, err := sops.Decrypt(name, data, r.keys)
	for _, n := range plain.Decrypted {
		r.decrypted[n] = true
	}
	return plain.Documents, err
}

// refuseBlank is for a file that may set nothing, but that has not even a comment to say so. Taking it would drop all that it used to set.
func refuseBlank(name string, data []byte) error {
	text, err := yamldoc.DecodeText(name, data)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		return fmt.Errorf("%s is empty, which may be a slip: if it is to set nothing, write `{}` or a comment", name)
	}
	return nil
}

// load returns the documents of a file whose path a document holds.
func (r *reader) load(from yamldoc.Document, path string) ([]yamldoc.Document, error) {
	data, err := r.readFile(from.Beside(path))
	if err != nil {
		return nil, namedFileError{err}
	}
	documents, err := r.parse(from.Beside(path), data)
	return documents, inNamedFile(err)
}

// namedFileError says that a file which an entry names can't be used. That fails the entry, and not the file that lists it.
type namedFileError struct{ error }

func (e namedFileError) Unwrap() error { return e.error }

// inNamedFile takes nil too.
func inNamedFile(err error) error {
	if err == nil {
		return nil
	}
	return namedFileError{err}
}

// deferring keeps the first error that is about a named file for later, and returns any other.
func (e *entry) deferring(err error) error {
	if _, isOwn := errors.AsType[namedFileError](err); !isOwn {
		return err
	}
	// A missing key is the lesser fault, as some commands do without.
	if e.fault == nil || (errors.Is(e.fault, sops.ErrNoKey) && !errors.Is(err, sops.ErrNoKey)) {
		e.fault = err
	}
	return nil
}

// firstFault passes over a file that no key at hand opens: versions can be pinned without it.
func (f *File) firstFault() error {
	for _, e := range f.entries {
		if e.fault != nil && !errors.Is(e.fault, sops.ErrNoKey) {
			return e.fault
		}
	}
	return nil
}
