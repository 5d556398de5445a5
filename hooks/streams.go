package hooks

import (
	"context"
	"io"
)

// inlet is a program's stdin, as whole messages.
type inlet struct {
	ctx      context.Context
	messages <-chan []byte
}

// next returns nil at the end of the input.
func (in inlet) next() []byte {
	select {
	case message := <-in.messages:
		return message
	case <-in.ctx.Done():
		return nil
	}
}

// outlet is a program's stdout or stderr. A write lends its bytes to the
// conversation and blocks until they are released, so a WASM program stands
// still while the host works.
type outlet struct {
	ctx      context.Context
	data     chan []byte
	released chan struct{}
}

func newOutlet(ctx context.Context) *outlet {
	return &outlet{ctx: ctx, data: make(chan []byte), released: make(chan struct{}, 1)}
}

func (out *outlet) Write(p []byte) (int, error) {
	select {
	case out.data <- p:
		<-out.released // even when cancelled: p may be memory that is unmapped on exit
		return len(p), nil
	case <-out.ctx.Done():
		return 0, io.ErrClosedPipe
	}
}

// borrow passes data, just received from out.data, to use, and then releases it.
func (out *outlet) borrow(data []byte, use func([]byte) error) error {
	defer func() { out.released <- struct{}{} }()
	return use(data)
}
