package location

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func folderWith(t *testing.T, names ...string) folder {
	dir := folder(t.TempDir())
	for _, name := range names {
		if err := os.WriteFile(dir.Address(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func namesIn(dir folder) (names []string) {
	files, _ := os.ReadDir(string(dir)) // the comparison fails
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

func TestRetainDeletesOnlyItsOwnSeries(t *testing.T) {
	shop := SeriesOf("prod", []string{"shop"})
	day := func(s Series, n int) string { return s.FileName(noon.AddDate(0, 0, n)) }
	others := []string{day(SeriesOf("prod", nil), -9), day(SeriesOf("prod", []string{"shop", "blog"}), -9), day(UndoSeries("prod"), -9), "prod.shop_old.backup", "notes.txt"}
	// Two are from a machine whose clock is ahead.
	dir := folderWith(t, append(others, day(shop, -1), day(shop, 0), day(shop, 5), day(shop, 6))...)
	deleted, err := Retain(t.Context(), Place{dir, day(shop, 0)}, 2)
	want := slices.Sorted(slices.Values(append(others, day(shop, 0), day(shop, 6))))
	if err != nil || len(deleted) != 2 || !slices.Equal(namesIn(dir), want) {
		t.Errorf("deleted %q with %v, and left %q", deleted, err, namesIn(dir))
	}
}

func TestNewest(t *testing.T) {
	all, later := SeriesOf("prod", nil), noon.Add(time.Hour)
	place, err := Newest(t.Context(), folderWith(t, all.FileName(noon), all.FileName(later), UndoSeries("prod").FileName(later.Add(time.Hour))))
	if err != nil || place.Name != all.FileName(later) {
		t.Errorf("got %q, %v", place.Name, err)
	}
	_, err = Newest(t.Context(), folderWith(t, all.FileName(noon), SeriesOf("staging", nil).FileName(later)))
	if err == nil || !strings.Contains(err.Error(), "different things") {
		t.Errorf("with two series: got %v", err)
	}
}

func TestSeriesOfManyNamesStayApart(t *testing.T) {
	names := []string{"a-rather-long-name"}
	for i := range 30 {
		names = append(names, names[0]+strings.Repeat("x", i))
	}
	first, second := SeriesOf("prod", names), SeriesOf("prod", append(names, "z"))
	if first == second || len(first.FileName(noon)) > 200 || !first.Has(first.FileName(noon)) {
		t.Errorf("got %s and %s", first, second)
	}
}

func TestAFileAppearsOnlyWhole(t *testing.T) {
	dir, failure := folderWith(t, ".a.backup.partial-KILLED", ".b.backup.partial-OTHERS"), errors.New("broken")
	dir.Sweep(t.Context(), func(name string) bool { return name == "a.backup" })
	err := dir.Create(t.Context(), "a.backup", func(io.Writer) error {
		if listed, _ := List(t.Context(), dir); len(listed) > 0 {
			t.Errorf("while it is written, the list has %v", listed)
		}
		return failure
	})
	if !errors.Is(err, failure) || !slices.Equal(namesIn(dir), []string{".b.backup.partial-OTHERS"}) {
		t.Errorf("got %v, and the files %q", err, namesIn(dir))
	}
}

func TestParse(t *testing.T) {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_ENDPOINT_URL_S3": "http://127.0.0.1:1"} {
		t.Setenv(name, value)
	}
	dir := t.TempDir()
	for address, want := range map[string][2]string{
		"s3://bucket": {"s3://bucket/", ""}, "s3://bucket/a/b/": {"s3://bucket/a/b/", ""}, "s3://bucket/a/x.backup": {"s3://bucket/a/", "x.backup"},
		dir: {dir, ""}, dir + "/new/": {filepath.Join(dir, "new"), ""}, dir + "/x": {dir, "x"},
	} {
		if place, err := Parse(address); err != nil || [2]string{place.Address(""), place.Name} != want {
			t.Errorf("%s: got %v, %v", address, place, err)
		}
	}
	for _, address := range []string{"s3://", "https://host/bucket", "-"} {
		if _, err := Parse(address); err == nil {
			t.Errorf("%s was accepted", address)
		}
	}
}

func TestAMistypedPlaceIsNoLocalPath(t *testing.T) {
	for address, cause := range map[string]string{"s3:/bucket/x": "two slashes", "S3:bucket": "two slashes", "~/x.backup": "hasn't expanded", "~": "hasn't expanded"} {
		if _, err := Parse(address); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", address, err)
		}
		if _, err := Parse("./" + address); err != nil {
			t.Errorf("./%s: got %v", address, err)
		}
	}
}
