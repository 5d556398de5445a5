// Package wire carries the protocol's messages between a program and its host.
package wire

import (
	"bufio"
	"fmt"
	"io"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// Host answers a program's effects. An error means that the host is gone.
type Host interface {
	Call(protocol.Request) (protocol.Reply, error)
}

// Stream is a host at the other end of two pipes.
type Stream struct {
	in  *bufio.Reader
	out io.Writer
}

// Open reads the host's first message.
func Open(in io.Reader, out io.Writer) (*Stream, protocol.Start, error) {
	s := &Stream{in: bufio.NewReaderSize(in, 64<<10), out: out}
	var start protocol.Start
	err := s.read(&start)
	return s, start, err
}

// Call sends a request and, unless it is Done, waits for the reply.
func (s *Stream) Call(request protocol.Request) (protocol.Reply, error) {
	var reply protocol.Reply
	line, err := codec.Marshal(&request)
	if err != nil {
		return reply, err
	}
	if _, err := s.out.Write(append(line, '\n')); err != nil {
		return reply, fmt.Errorf("write to kpkg: %w", err)
	}
	if request.Done == nil {
		err = s.read(&reply)
	}
	return reply, err
}

func (s *Stream) read(into any) error {
	line, err := s.in.ReadBytes('\n')
	if err == nil {
		err = codec.Unmarshal(line, into)
	}
	if err != nil {
		return fmt.Errorf("read from kpkg: %w", err)
	}
	return nil
}

// Serve runs one entry point of an sdk.Package. The package sdk sets it, for sdktest to call.
var Serve func(program any, host Host, start protocol.Start) error
