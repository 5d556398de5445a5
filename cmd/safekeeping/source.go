package safekeeping

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/backups/location"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/backup"
)

// source is a backup that has been read to its end, and found whole.
type source struct {
	io.Closer
	place    location.Place
	key      archive.Key
	archive  *archive.Reader
	contents *backup.Contents
}

// openSource opens a backup or, given a folder or a prefix, the newest there. It asks for the key only if there is one.
func openSource(ctx context.Context, a *cli.App, address string, key func() (archive.Key, error)) (*source, error) {
	place, err := location.Parse(address)
	if err == nil && place.Name == "" {
		place, err = location.Newest(ctx, place.Store)
	}
	if err != nil {
		return nil, err
	}
	file, err := place.Open(ctx, place.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no backup %s\nSee `kpkg backups %s`", place, place.Address(""))
	}
	if err != nil {
		return nil, err
	}
	s := &source{Closer: file, place: place}
	s.key, err = key()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if err := s.verify(ctx, a, file); err != nil {
		return nil, errors.Join(fmt.Errorf("can't use %s: %w\nNothing was changed.%s", place, err, adviceFor(err)), file.Close())
	}
	return s, nil
}

func (s *source) verify(ctx context.Context, a *cli.App, file location.File) (err error) {
	s.archive, err = archive.Open(file, file.Size(), s.key)
	if err != nil {
		return err
	}
	s.contents, err = backup.ReadContents(s.archive)
	if err != nil {
		return err
	}
	meter := a.Reporter().Meter("backup", "check", s.archive.Size())
	err = s.archive.Verify(untilDone{ctx, meter})
	meter.End(err)
	return err
}

func adviceFor(err error) string {
	switch {
	case errors.Is(err, archive.ErrWrongKey):
		return " A passphrase goes in " + passphraseVariable + ", and the file of a private key after --identity"
	case errors.Is(err, archive.ErrDamaged):
		return " Copy the file again, in binary, or take an earlier backup"
	}
	return ""
}

// untilDone is a writer that fails once a context has ended.
type untilDone struct {
	ctx context.Context
	to  io.Writer
}

func (w untilDone) Write(p []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}
