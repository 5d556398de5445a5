package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestUpdateTouchesOnlyWhatChanged(t *testing.T) {
	dir, past := t.TempDir(), time.Unix(1e9, 0)
	kept := filepath.Join(dir, "blobs/sha256/kept")
	if err := update(dir, map[string][]byte{"index.json": {1}, "blobs/sha256/kept": {1}, "blobs/sha256/old": {1}}); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(kept, past, past); err != nil {
		t.Fatal(err)
	}
	if err := update(dir, map[string][]byte{"index.json": []byte("new"), "blobs/sha256/kept": {1}}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(kept); err != nil || !info.ModTime().Equal(past) {
		t.Errorf("an unchanged blob was written again: %v", err)
	}
	if index, err := os.ReadFile(filepath.Join(dir, "index.json")); string(index) != "new" {
		t.Errorf("the index is %q, %v", index, err)
	}
	if _, err := os.Stat(filepath.Join(dir, "blobs/sha256/old")); !os.IsNotExist(err) {
		t.Errorf("an unused blob was kept: %v", err)
	}
}
