package claimfiles

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
)

const (
	// checkScript names a folder that the pod's user can't empty, as it is another's.
	checkScript = `cd "$0" && find . -path ./lost+found -prune -o -type d -exec sh -c '` +
		`for folder; do [ -O "$folder" ] || [ -w "$folder" ] || [ -z "$(ls -A "$folder" 2>&1)" ] || echo "$folder"; done' sh {} + 2>/dev/null | head -n 1`
	loadScript = `cd "$0" && { chmod u+rwx . 2>/dev/null; find . -mindepth 1 -type d -exec chmod u+rwx {} \; 2>/dev/null; ` +
		`find . -mindepth 1 -maxdepth 1 ! -name lost+found -exec rm -rf {} + && tar -x -f - --numeric-owner && cat >/dev/null && sync; }`
	// mendScript takes a command. Like tar, it leaves what its user may not set.
	mendScript = `cd "$0" && { xargs -0 -n 2 %s 2>/dev/null; cat >/dev/null; sync; }`

	ownerAccess = 0o700
)

// mends is what BusyBox's tar can't be left to set. Each entry is a value and a path, both ended by a NUL.
type mends struct {
	// linkOwners is for symbolic links, which it gives to its own user.
	linkOwners []string
	// folderModes is for read-only folders, innermost first. It sets a mode at once, and only root could then fill the folder.
	folderModes []string
}

// Load replaces a claim's files.
func (p Pod) Load(ctx context.Context, claim string, in io.Reader) error {
	if err := p.load(ctx, claim, in); err != nil {
		return fmt.Errorf("can't write the files of the claim %s: %w", claim, err)
	}
	return nil
}

func (p Pod) load(ctx context.Context, claim string, in io.Reader) error {
	var foreign bytes.Buffer
	if _, err := p.run(ctx, checkScript, claim, cluster.Streams{Out: &foreign}); err != nil {
		return err
	}
	if foreign.Len() > 0 {
		return fmt.Errorf("its folder %q is another user's, and the namespace admits no pod that runs as root, so its files were left as they are\n"+
			"Give the app's user that folder, or let the namespace admit root for the time of the restore", bytes.TrimSpace(foreign.Bytes()))
	}
	left, err := p.extract(ctx, claim, in)
	if err != nil {
		return err
	}
	if err := p.mend(ctx, claim, "chown -h", left.linkOwners); err != nil {
		return err
	}
	return p.mend(ctx, claim, "chmod", left.folderModes)
}

func (p Pod) mend(ctx context.Context, claim, command string, entries []string) error {
	if len(entries) == 0 {
		return nil
	}
	_, err := p.run(ctx, fmt.Sprintf(mendScript, command), claim, cluster.Streams{In: strings.NewReader(strings.Join(entries, ""))})
	return err
}

func (p Pod) extract(ctx context.Context, claim string, in io.Reader) (mends, error) {
	var (
		left    mends
		readErr error
	)
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		left, readErr = openFolders(writer, in)
		writer.CloseWithError(readErr)
	}()
	_, err := p.run(ctx, loadScript, claim, cluster.Streams{In: reader})
	_ = reader.Close() // never fails
	<-done
	if err != nil {
		return mends{}, err
	}
	return left, readErr
}

// openFolders copies a tar stream with every folder open to its owner, and returns what is to be set afterwards.
func openFolders(out io.Writer, in io.Reader) (mends, error) {
	from, to := tar.NewReader(in), tar.NewWriter(out)
	left, buffer := mends{}, make([]byte, 128<<10)
	for {
		header, err := from.Next()
		if err == io.EOF { // a wrapped EOF is a dropped connection, and no end
			break
		}
		if err != nil {
			return mends{}, err
		}
		// BusyBox reads a size over 8 GiB only in this format.
		header.Format, header.PAXRecords = tar.FormatGNU, nil
		switch {
		case header.Typeflag == tar.TypeDir && header.Mode&ownerAccess != ownerAccess:
			left.folderModes = append(left.folderModes, fmt.Sprintf("%o\x00%s\x00", header.Mode&0o7777, header.Name))
			header.Mode |= ownerAccess
		case header.Typeflag == tar.TypeSymlink:
			left.linkOwners = append(left.linkOwners, fmt.Sprintf("%d:%d\x00%s\x00", header.Uid, header.Gid, header.Name))
		}
		if err := to.WriteHeader(header); err != nil {
			return mends{}, err
		}
		if _, err := io.CopyBuffer(to, from, buffer); err != nil {
			return mends{}, err
		}
	}
	// The stream's source checks it at its end.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return mends{}, err
	}
	slices.Reverse(left.folderModes)
	return left, to.Close()
}
