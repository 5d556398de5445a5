package podstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
)

func TestHoldbackKeepsTheMarkOutOfTheData(t *testing.T) {
	const data, mark = "some rows of data", "END"
	for size := 1; size <= len(data+mark); size++ {
		var out bytes.Buffer
		h := &holdback{out: &out, size: len(mark)}
		for piece := range slices.Chunk([]byte(data+mark), size) {
			if _, err := h.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != data || string(h.tail) != mark {
			t.Errorf("in pieces of %d: passed on %q, and kept %q", size, &out, h.tail)
		}
	}
}

func TestGuardEndsTheCommandAtAStreamsError(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	g, full := &guard{cancel: cancel}, errors.New("the disk is full")
	if _, err := g.pass(func([]byte) (int, error) { return 0, full }, nil); !errors.Is(err, full) || !errors.Is(context.Cause(ctx), full) {
		t.Errorf("got %v, and the cause %v", err, context.Cause(ctx))
	}
	g.close()
	var out bytes.Buffer
	if _, err := g.pass(out.Write, []byte("late")); err == nil || out.Len() > 0 {
		t.Error("a stream was used after the command had returned")
	}
}

func TestOnlyABareEOFEndsAStream(t *testing.T) {
	dropped := fmt.Errorf("reading the backup: %w", io.EOF)
	for failure, want := range map[error]error{io.EOF: nil, dropped: dropped} {
		ctx, cancel := context.WithCancelCause(t.Context())
		_, _ = (&guard{cancel: cancel}).pass(func([]byte) (int, error) { return 0, failure }, nil) // client-go only logs it
		if got := context.Cause(ctx); !errors.Is(got, want) {
			t.Errorf("after %q, the command is stopped with %v", failure, got)
		}
		cancel(nil)
	}
}
