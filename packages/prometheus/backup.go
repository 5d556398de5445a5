package main

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// dataStream is a tar archive of the blocks and the write-ahead logs.
const dataStream = "tsdb.v1.tar"

// backup saves nothing for one dependent: its samples are Prometheus's data, and mixed with those of others.
func backup(c *sdk.Context, _ config, data sdk.Data) error {
	e, err := exported(c)
	if err != nil || data.Binding != nil {
		return err
	}
	return c.Save(dataStream, e.deployment(), e.task("save"))
}

func restore(c *sdk.Context, _ config, data sdk.Data) error {
	e, err := exported(c)
	if err != nil || data.Binding != nil {
		return err
	}
	if !slices.Equal(data.Streams, []string{dataStream}) {
		return fmt.Errorf("the backup has %s, which this version of the package can't read: upgrade it first", strings.Join(data.Streams, ", "))
	}
	return c.Load(dataStream, e.deployment(), e.task("restore"))
}
