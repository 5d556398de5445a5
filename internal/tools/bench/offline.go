package main

import (
	"context"
	"errors"
	"strings"
)

// offline is the work of running each tool with arguments that need no cluster.
type offline map[tool][]string

func (w offline) stage(context.Context, *bench) (staged, error) {
	return staged{tools: []tool{kpkg, helm, kubectl}, prepare: func(ctx context.Context, t *trial) (task, error) {
		var said string
		return task{
			timed: func(int) (err error) {
				said, err = t.command(ctx, w[t.tool]...)
				return err
			},
			finish: func() error {
				if strings.TrimSpace(said) == "" {
					return errors.New("it printed nothing")
				}
				return nil
			},
		}, nil
	}}, nil
}
