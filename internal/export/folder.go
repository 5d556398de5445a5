package export

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

// ErrExists marks an export that would replace something.
var ErrExists = errors.New("nothing was written")

// folder is a setting's files, which go beside the file.
type folder struct {
	name  string
	files map[string][]byte
}

var notInFolderName = regexp.MustCompile(`[^a-z0-9]+`)

// addFolder returns the path by which the file names a setting's files.
func (x *File) addFolder(instance state.Key, set pkgvalues.FileSet) string {
	const maxLength = 100
	name := notInFolderName.ReplaceAllString(strings.ToLower(instance.Name+"-"+set.Key), "-")
	name = strings.Trim(name[:min(len(name), maxLength)], "-")
	if slices.ContainsFunc(x.folders, func(f folder) bool { return f.name == name }) {
		name += "-" + shortDigest(instance.String(), set.Key)
	}
	x.folders = append(x.folders, folder{name, set.Files})
	return "./" + name
}

// Destination returns the file that a path means: itself if it is named as YAML, and else packages.yaml in that folder.
func Destination(to string) string {
	if extension := filepath.Ext(to); extension == ".yaml" || extension == ".yml" {
		return to
	}
	return filepath.Join(to, source.DefaultFile)
}

// Save writes the file and its folders, and leaves no lock beside it. Unless replace is set, it refuses before any write
// if one of those is there. It returns a sentence for each thing that it has written, deleted or left behind, also after a failure.
func (x *File) Save(file string, replace bool) (done []string, err error) {
	dir, lock := filepath.Dir(file), strings.TrimSuffix(file, filepath.Ext(file))+".lock"
	text, err := x.YAML()
	if err != nil {
		return nil, err
	}
	if err := x.checkRoom(dir, []string{file, lock}, replace); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	unused := x.unusedPaths(file)
	for _, f := range x.folders {
		place := filepath.Join(dir, f.name)
		deleted, err := f.save(place)
		if len(deleted) > 0 {
			done = append(done, fmt.Sprintf("Deleted from %s what the instance doesn't have: %s", place, message.Shorten(strings.Join(deleted, ", "), 500)))
		}
		if err != nil {
			return done, fmt.Errorf("can't write %s: %w", place, err)
		}
		done = append(done, fmt.Sprintf("Wrote %s, with %s", place, message.Count(len(f.files), "file")))
	}
	// An earlier lock would outrank the file's own pins.
	if err := os.Remove(lock); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return done, err
	}
	if err := wholefile.Write(file, text, 0o666); err != nil {
		return done, err
	}
	done = append(done, "Wrote "+file)
	for _, path := range unused {
		done = append(done, "Left "+path+", which the file no longer names")
	}
	return done, nil
}

// checkRoom refuses what is in the way. Even to replace, it follows no link, and takes no file for a folder.
func (x *File) checkRoom(dir string, files []string, replace bool) error {
	var existing []string
	paths := slices.Clone(files)
	for _, f := range x.folders {
		paths = append(paths, filepath.Join(dir, f.name))
	}
	for i, path := range paths {
		info, err := os.Lstat(path)
		switch isFile := i < len(files); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case isFile && !info.Mode().IsRegular():
			return fmt.Errorf("%s is in the way, and is not a plain file: move it, or export to another place", path)
		case !isFile && !info.IsDir():
			return fmt.Errorf("%s is in the way, and is not a plain folder: move it, or export to another place", path)
		default:
			existing = append(existing, path)
		}
	}
	if len(existing) > 0 && !replace {
		return fmt.Errorf("%w, as the export would replace %s", ErrExists, message.Shorten(strings.Join(existing, ", "), 500))
	}
	return nil
}

// unusedPaths returns what an earlier file names under `files`, and the export doesn't.
func (x *File) unusedPaths(file string) []string {
	data, _ := yamldoc.ReadFile(file) // what can't be read names nothing
	documents, _ := yamldoc.ReadManifests(file, data)
	var unused []string
	for _, document := range documents {
		packages, listed := document.Member("packages")
		if !listed {
			continue
		}
		for _, item := range packages.Items() {
			files, given := item.Member("files")
			if !given {
				continue
			}
			for _, key := range files.Keys() {
				value, _ := files.Member(key)
				path := value.Beside(value.Node.Value)
				_, missing := os.Lstat(path)
				if missing == nil && !slices.ContainsFunc(x.folders, func(f folder) bool { return value.Beside(f.name) == path }) {
					unused = append(unused, path)
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(unused)))
}

// save makes a folder hold just these files, and returns the others that it has deleted. Hidden ones stay, as a sync doesn't read them.
func (f folder) save(dir string) (deleted []string, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	// The names are from a record, so nothing may lead out of the folder.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	deleted, err = f.clear(root)
	if err != nil {
		return deleted, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.files)) {
		if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
			return deleted, err
		}
		if err := root.WriteFile(name, f.files[name], 0o666); err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// clear deletes all that isn't hidden, so that no write follows a link. It returns the files that won't be written again.
func (f folder) clear(root *os.Root) (deleted []string, err error) {
	var folders []string
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := pkgvalues.IsHiddenName(path.Base(name)); {
		case err != nil, name == ".":
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
			return nil
		case entry.IsDir():
			folders = append(folders, name)
			return nil
		}
		if err := root.Remove(name); err != nil {
			return err
		}
		if _, returns := f.files[name]; !returns {
			deleted = append(deleted, name)
		}
		return nil
	})
	for _, name := range slices.Backward(folders) {
		_ = root.Remove(name) // one with hidden files stays
	}
	return deleted, err
}
