package repoindex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
)

const (
	// Base is the name of the repository that is built into kpkg.
	Base = "base"
	// BuiltIn is the signer of its packages.
	BuiltIn = "built in"
	// BasePriority and DefaultPriority order repositories: the lowest number is asked first.
	BasePriority, DefaultPriority = 50, 99

	// configFormat is the newest. The file has format 1 unless it lists a repository of charts.
	configFormat = 2
	configFile   = "repositories.json"
	lockTimeout  = 30 * time.Second
)

// Repository is a place that the user takes packages from by name.
type Repository struct {
	Name string `json:"name"`
	// Address is oci://host/path or, for charts, a URL. It is empty for [Base].
	Address  string `json:"address"`
	Priority int    `json:"priority"`
	// Key is the PEM of the public key that signs the index and the packages.
	Key           string `json:"key,omitempty"`
	AllowUnsigned bool   `json:"allowUnsigned,omitempty"`
	// Seen is the newest edition of the index that this machine has accepted.
	// It is kept here so that deleting the cache doesn't let an older one in.
	Seen registry.Edition `json:"seen,omitempty"`

	// Charts says that it has Helm charts, which are named as REPO/NAME. In a registry it then has no index.
	Charts bool           `json:"charts,omitempty"`
	Access classic.Access `json:"access,omitzero"`

	// borrowed marks one that is not in the configuration, and helms one that is in Helm's.
	borrowed, helms bool
	// remembered marks one that came with a file which was synced earlier.
	remembered bool
}

// Signer returns the fingerprint of the repository's key, [BuiltIn], or "" if it is unsigned.
func (r Repository) Signer() string {
	if r.Name == Base {
		return BuiltIn
	}
	if keys, _ := r.keys(); len(keys) > 0 { // checked when it was read
		return keys[0].Fingerprint()
	}
	return ""
}

func (r Repository) keys() ([]cosign.PublicKey, error) {
	if (r.Key == "") != r.AllowUnsigned {
		return nil, errors.New("it must either have a key or allow unsigned packages")
	}
	if r.AllowUnsigned {
		return nil, nil
	}
	key, err := cosign.ParsePublicKey([]byte(r.Key))
	if err != nil {
		return nil, err
	}
	return []cosign.PublicKey{key}, nil
}

// clean checks a repository that is to join others, and returns it with its address in standard form.
func (r Repository) clean(others []Repository) (Repository, error) {
	var err error
	if r.isClassic() {
		r.Charts = true
		r.Address, err = classic.CleanAddress(r.Address)
	} else {
		r.Address, err = registry.CleanRepository(r.Address)
	}
	_, keyErr := r.keys()
	switch err = cmp.Or(pkgformat.ValidateName(r.Name), err, keyErr); {
	case err != nil:
		return r, err
	case r.Name == Base:
		return r, errors.New("base is the built-in repository: choose another name")
	case r.Seen != "" && !r.Seen.Valid():
		return r, fmt.Errorf("%.60q is not an edition of an index", r.Seen)
	}
	for _, other := range others {
		if other.Name == r.Name || other.Address == r.Address {
			return r, fmt.Errorf("there is already a repository %s at %s: to replace it, first run `kpkg repo remove %[1]s`", other.Name, other.Address)
		}
	}
	return r, nil
}

// config is the file of repositories, in the order that they were added.
type config struct {
	Format       int          `json:"format"`
	Repositories []Repository `json:"repositories"`
}

func readConfig(dir string) ([]Repository, error) {
	path := filepath.Join(dir, configFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("can't read the list of repositories: %w", err)
	}
	var file config
	err = json.Unmarshal(data, &file)
	if file.Format > configFormat {
		return nil, fmt.Errorf("%s has format %d, and this kpkg reads up to %d: %w", path, file.Format, configFormat, pkgformat.ErrNewerFormat)
	}
	if err == nil && file.Format < 1 {
		err = errors.New("it has no format number")
	}
	for i := 0; err == nil && i < len(file.Repositories); i++ {
		file.Repositories[i], err = file.Repositories[i].clean(file.Repositories[:i])
		if err != nil {
			err = fmt.Errorf("the repository %.60q: %w", file.Repositories[i].Name, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not valid: %w\nMend it, or delete it and add the repositories again", path, err)
	}
	return file.Repositories, nil
}

// editConfig changes the file under a lock that other processes respect.
func editConfig(ctx context.Context, dir string, edit func([]Repository) ([]Repository, error)) error {
	path := filepath.Join(dir, configFile)
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock := flock.New(path + ".lock")
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("can't lock %s: %w; check that you can write there, and that no other kpkg is stuck", path, err)
	}
	defer func() { _ = lock.Unlock() }() // it ends with the process at the latest
	repositories, err := readConfig(dir)
	if err != nil {
		return err
	}
	repositories, err = edit(repositories)
	if err != nil {
		return err
	}
	format := 1
	if slices.ContainsFunc(repositories, func(r Repository) bool { return r.Charts }) {
		format = configFormat
	}
	data, err := json.MarshalIndent(config{format, append([]Repository{}, repositories...)}, "", "  ")
	if err != nil {
		return err
	}
	return saveFile(path, append(data, '\n'))
}

// byPriority adds the base repository. Of equals, the one added first comes first.
func byPriority(repositories []Repository) []Repository {
	all := append([]Repository{{Name: Base, Priority: BasePriority}}, repositories...)
	slices.SortStableFunc(all, func(a, b Repository) int { return cmp.Compare(a.Priority, b.Priority) })
	return all
}

// saveFile makes the folder, and returns once the whole file is on the disk.
func saveFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return wholefile.Fill(path, 0o600, func(f *os.File) error {
		_, err := f.Write(data)
		return errors.Join(err, f.Sync())
	})
}
