package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Write passes bytes on as they are. After one failure it writes no more, so that the output is cut short but has no holes.
func (s *Screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return 0, s.failure
	}
	n, err := s.writer.Write(data)
	s.failure = err
	if err != nil && s.onFailure != nil {
		s.onFailure()
	}
	return n, err
}

// NotifyFailure has notify called when a write first fails. notify must not use the screen.
func (s *Screen) NotifyFailure(notify func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onFailure = notify
}

// CloseFile closes a stream that was redirected to a file, since NFS reports a full disk only then.
func (s *Screen) CloseFile() {
	file, ok := s.writer.(*os.File)
	if !ok {
		return
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, file.Close())
}

// WriteError returns the failure of a write, if there has been one. name is the stream's.
func (s *Screen) WriteError(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		return nil
	}
	cause := s.failure
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathErr.Err // its path is only /dev/stdout
	}
	return fmt.Errorf("can't write to %s: %w", name, cause)
}
