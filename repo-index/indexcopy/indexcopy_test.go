package indexcopy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample has builds out of order, each with its version for its JSON.
func sample(t testing.TB) *Content {
	var content Content
	for _, m := range []pkgformat.Manifest{
		{Name: "b", Version: "1.0.0-rc.1", Release: 1},
		{Name: "a", Version: "1.10", Release: 2, Summary: "shown"},
		{Name: "a", Version: "2.0.0-rc.1", Release: 1},
		{Name: "a", Version: "1.9.0", Release: 3, Provides: map[string]string{"c": "1.0.0"}},
		{Name: "a", Version: "1.10", Release: 1},
	} {
		check(t, content.Add(m, []byte(strconv.Quote(m.FullVersion()))))
	}
	return &content
}

func TestTable(t *testing.T) {
	table := expect.Must(sample(t).InMemory())
	var rows []string
	for _, r := range table.Rows {
		rows = append(rows, fmt.Sprintln(r.Name, r.Version, r.Release, r.Summary, r.Provides))
	}
	if want := []string{"a 1.10 2 shown [c]\n", "b 1.0.0-rc.1 1  []\n"}; !slices.Equal(rows, want) {
		t.Errorf("got the rows %q, want %q", rows, want)
	}
	for name, want := range map[string]string{"a": `["2.0.0-rc.1-1","1.10-2","1.10-1","1.9.0-3"]`, "b": `["1.0.0-rc.1-1"]`, "c": "[]"} {
		if got := string(expect.Must(table.Builds(name))); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
}

func FuzzTable(f *testing.F) {
	var encoded bytes.Buffer
	check(f, sample(f).Encode(&encoded))
	f.Add(encoded.Bytes())
	// The sizes add up to nothing, by overflow.
	f.Add([]byte(`{"format":1,"rows":[{"size":9223372036854775807},{"offset":9223372036854775807,"size":9223372036854775807},{"offset":-2,"size":2}]}` + "\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cached, err := Open(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		for _, row := range cached.Rows {
			if _, err := cached.Builds(row.Name); errors.Is(err, ErrDamaged) && cached.Intact() {
				t.Errorf("%s is damaged in a table that counts as intact", row.Name)
			}
		}
	})
}

func edition(serial int) string { return fmt.Sprintf("v%010d-0123456789abcdef", serial) }

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func TestCleanLeavesTheEditionAndOpenTables(t *testing.T) {
	store := StoreIn(t.TempDir())
	packages, charts := store.Folder("oci://a", "key"), store.Folder("https://b", "")
	check(t, packages.Save(edition(1), sample(t)))
	check(t, packages.Save(edition(2), sample(t)))
	check(t, charts.Save("index", sample(t)))
	file := expect.Must(os.Open(packages.Path(edition(2))))
	defer func() { _ = file.Close() }()
	size := sizeOf(file.Name())
	table := expect.Must(Open(file, size))

	if freed := expect.Must(store.Clean()); freed != 2*size || sizeOf(file.Name())+sizeOf(charts.Path("index")) != 0 {
		t.Errorf("freed %d bytes, want two copies of %d", freed, size)
	}
	if !table.Intact() {
		t.Error("an open table was damaged")
	}
	if got := packages.Newest(); string(got) != edition(2) {
		t.Errorf("after cleaning, the newest edition is %q", got)
	}
	expect.Must(store.Purge())
	if got := packages.Newest(); got != "" {
		t.Errorf("after a purge, the newest edition is %q", got)
	}
}

func TestSaveRemovesOnlyWhatIsOlderOrAbandoned(t *testing.T) {
	folder := StoreIn(t.TempDir()).Folder("oci://a", "key")
	check(t, folder.Save(edition(3), sample(t)))
	writing, abandoned := wholefile.PartialPrefix+"a", wholefile.PartialPrefix+"b"
	for _, name := range []string{edition(1), writing, abandoned} {
		check(t, os.WriteFile(folder.Path(name), nil, 0o600))
	}
	check(t, os.Chtimes(folder.Path(abandoned), time.Time{}, time.Now().Add(-2*time.Hour)))
	check(t, folder.Save(edition(2), sample(t)))
	if got, want := expect.Must(fs.Glob(os.DirFS(string(folder)), "*")), []string{writing, edition(2), edition(3)}; !slices.Equal(got, want) {
		t.Errorf("left %q, want %q", got, want)
	}
}

func TestExpire(t *testing.T) {
	store := StoreIn(t.TempDir())
	configured, recent, unused := store.Folder("a", ""), store.Folder("b", ""), store.Folder("c", "")
	old := time.Now().Add(-unusedLifetime - time.Hour)
	for folder, confirmed := range map[Folder]time.Time{configured: old, recent: time.Now(), unused: old} {
		check(t, folder.Save("index", sample(t)))
		check(t, os.Chtimes(folder.Path("index"), confirmed, confirmed))
	}
	store.Expire([]Folder{configured})
	for folder, want := range map[Folder]bool{configured: true, recent: true, unused: false} {
		if stays := sizeOf(folder.Path("index")) > 0; stays != want {
			t.Errorf("%s stays: %v, want %v", folder, stays, want)
		}
	}
}
