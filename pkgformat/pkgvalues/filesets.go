package pkgvalues

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// maxFileNameBytes is what common file systems allow for one part of a path.
const maxFileNameBytes = 255

// FileSet is the value of a setting that takes files.
type FileSet struct {
	Key string
	// Files holds the contents by slash-separated paths, none of which leaves a folder or is hidden.
	Files map[string][]byte
	// Unfit, if set, says why no folder can stand for the setting. Files is then nil.
	Unfit error
}

// SplitFiles returns the settings that take files, and the values less those that [SetFile] would give back from a folder.
func (s *Schema) SplitFiles(values json.RawMessage) (json.RawMessage, []FileSet, error) {
	object, err := decodeObject(values)
	if err != nil {
		return nil, nil, err
	}
	sets := s.root.takeFiles(nil, object)
	rest, err := yamldoc.EncodeJSON(object)
	return rest, sets, err
}

// takeFiles doesn't look into lists, as an item can't be left out of one.
func (s shape) takeFiles(at yamldoc.KeyPath, object map[string]any) []FileSet {
	var sets []FileSet
	for _, name := range slices.Sorted(maps.Keys(object)) {
		child, _ := s.child(name)
		members, _ := object[name].(map[string]any)
		switch {
		case len(members) == 0:
		case child.marked(keywordFiles):
			set := FileSet{Key: at.Member(name).String()}
			set.Files, set.Unfit = decodeFiles(members)
			if set.Unfit == nil {
				delete(object, name)
			}
			sets = append(sets, set)
		default:
			sets = append(sets, child.takeFiles(at.Member(name), members)...)
			if len(members) == 0 {
				delete(object, name)
			}
		}
	}
	return sets
}

// decodeFiles refuses what would not come back the same from a folder, on any platform.
func decodeFiles(encoded map[string]any) (map[string][]byte, error) {
	type entry struct {
		path     string
		isFolder bool
	}
	files, byLowerCase, size := map[string][]byte{}, map[string]entry{}, 0
	for _, name := range slices.Sorted(maps.Keys(encoded)) {
		if !isPortablePath(name) {
			return nil, fmt.Errorf("%.100q is no safe name for a file", name)
		}
		for part := name; part != "."; part = path.Dir(part) {
			own := entry{part, part != name}
			other, taken := byLowerCase[strings.ToLower(part)]
			if taken && other != own {
				return nil, fmt.Errorf("%.100q and %.100q can't be in one folder on every system", other.path, name)
			}
			byLowerCase[strings.ToLower(part)] = own
		}
		text, isText := encoded[name].(string)
		data, err := base64.StdEncoding.DecodeString(text)
		if !isText || err != nil || base64.StdEncoding.EncodeToString(data) != text {
			return nil, fmt.Errorf("%.100q is not in plain base64", name)
		}
		files[name], size = data, size+len(data)
	}
	if len(byLowerCase) > MaxFiles || size > MaxFilesBytes {
		return nil, fmt.Errorf("its %d files are past the limits of a folder", len(files))
	}
	return files, nil
}

func isPortablePath(name string) bool {
	staysWithin := fs.ValidPath(name) && name != "." && filepath.IsLocal(filepath.FromSlash(name))
	hasOddCharacter := strings.ContainsAny(name, `\:`) || strings.ContainsFunc(name, unicode.IsControl)
	tooLong := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxFileNameBytes })
	return staysWithin && !hasOddCharacter && !tooLong && !isHiddenPath(name)
}

// IsHiddenName reports whether [SetFile] leaves out a file or a folder of that name.
func IsHiddenName(name string) bool { return isHidden(name) }
