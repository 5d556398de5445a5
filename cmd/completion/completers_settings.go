package completion

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func settingsToUnset(t typing) offer { return t.settingKeys("") }

func settingsToSet(t typing) offer {
	key, _, valued := strings.Cut(t.word, "=")
	if !valued {
		return t.settingKeys("=")
	}
	prefix, settings := t.settings()
	if slices.ContainsFunc(settings, func(s pkgvalues.SettingDoc) bool { return prefix+s.Key == key && s.Type == "boolean" }) {
		return words("true", "false")(t).after(key + "=")
	}
	return offer{}
}

func settingsToRead(t typing) (o offer) {
	key, path, valued := strings.Cut(t.word, "=")
	if !valued {
		return t.settingKeys("=")
	}
	// Not every shell finds a path in the middle of a word.
	dir, start := filepath.Split(path)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		name := entry.Name()
		if info, err := os.Stat(dir + name); err == nil && info.IsDir() {
			name += "/"
		}
		if start != "" || !strings.HasPrefix(name, ".") {
			o.choices = append(o.choices, choice{text: key + "=" + dir + name})
		}
	}
	return o
}

func (t typing) settingKeys(suffix string) (o offer) {
	if len(t.args) != 1 && !strings.Contains(t.word, ":") {
		return t.addressees()
	}
	prefix, settings := t.settings()
	for _, setting := range settings {
		// The fields of a list's items are documented under a key that can't be typed.
		if !strings.Contains(setting.Key, "[]") && !strings.Contains(setting.Key, "."+pkgvalues.AnyName+".") {
			o.choices = append(o.choices, choice{prefix + setting.Key + suffix, setting.Doc})
		}
	}
	return o
}

// addressees offers the NAME: that a value needs unless the command names just one.
func (t typing) addressees() (o offer) {
	if len(t.args) == 0 && !t.takesPackages() {
		o = instanceNames(t)
	}
	for _, arg := range t.args {
		if name, _, _ := strings.Cut(arg, "@"); pkgformat.ValidateName(name) == nil {
			o.choices = append(o.choices, choice{text: name})
		}
	}
	for i := range o.choices {
		o.choices[i].text += ":"
	}
	return o
}

func (t typing) takesPackages() bool { return strings.Contains(t.command.Use, "PACKAGE") }

// settings returns those of whom the word is for, and the NAME: with which it says so.
func (t typing) settings() (prefix string, settings []pkgvalues.SettingDoc) {
	key, _, _ := strings.Cut(t.word, "=")
	subject, _, addressed := strings.Cut(key, ":")
	switch {
	case addressed:
		prefix = subject + ":"
		if at := slices.IndexFunc(t.args, func(arg string) bool { return strings.HasPrefix(arg, subject+"@") }); at >= 0 {
			subject = t.args[at]
		}
	case len(t.args) == 1:
		subject = t.args[0]
	default:
		return "", nil
	}
	if !t.takesPackages() {
		name, _, _ := strings.Cut(subject, "@")
		return prefix, t.installedSettings(name)
	}
	spec, err := repoindex.ParseSpec(subject)
	if err != nil {
		return "", nil
	}
	// A source folder has no schema until it is built, and Tab must not run its code. A chart's has its values.
	if spec.Kind == repoindex.SpecSource {
		values, _ := yamldoc.ReadFile(filepath.Join(spec.Location, "values.yaml"))
		settings, _ = pkgvalues.ChartSettings(values)
	} else if pkg, err := t.app.Packages().Find(t.ctx, spec); err == nil {
		settings, _ = pkg.Settings(t.ctx)
	}
	return prefix, settings
}

func (t typing) installedSettings(name string) []pkgvalues.SettingDoc {
	rel := t.stored(name).Latest
	if rel == nil {
		return nil
	}
	if !rel.Schema.IsChart() {
		return rel.Schema.Settings()
	}
	pkg, err := t.app.Packages().Reopen(t.ctx, rel.Origin, rel.Package, rel.Version, rel.Digest)
	if err != nil {
		return nil
	}
	settings, _ := pkg.Settings(t.ctx)
	return settings
}
