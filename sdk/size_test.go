package sdk_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestProgramsAreSparedEncodingJSON(t *testing.T) {
	call := regexp.MustCompile(`\bjson\.(Marshal|MarshalIndent|Unmarshal|NewEncoder|NewDecoder)\(`)
	err := fs.WalkDir(os.DirFS("."), ".", func(path string, _ fs.DirEntry, err error) error {
		inPrograms := strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, "sdktest/")
		if err != nil || !inPrograms {
			return err
		}
		source, err := os.ReadFile(path)
		if found := call.Find(source); found != nil {
			t.Errorf("%s calls %s), which adds up to 400 KB to a program: use sdk/internal/codec", path, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
