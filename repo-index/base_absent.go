//go:build !base

package repoindex

import (
	"errors"
	"io/fs"
)

func baseFiles() (fs.FS, error) {
	return nil, errors.New("this kpkg was built without the base repository: build it with `make build`, " +
		"or name a package as oci://HOST/PATH/NAME, FILE.kpkg or ./FOLDER")
}
