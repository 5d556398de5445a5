package wholefile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAWholeFileReplacesAnother(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, text := range []string{"first", "second"} {
		if err := Write(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	broken := errors.New("broken")
	err := Fill(path, 0o600, func(f *os.File) error {
		_, err := f.WriteString("half")
		return errors.Join(err, broken)
	})
	if !errors.Is(err, broken) {
		t.Errorf("got the error %v", err)
	}
	if data, err := os.ReadFile(path); string(data) != "second" {
		t.Errorf("the file holds %q (%v)", data, err)
	}
	if entries, err := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}
