package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// syncFile is the work of syncing a packages.yaml to a fresh namespace. Each further row syncs it again, unchanged.
type syncFile struct {
	// instances is how many idle web servers it lists, and programs how many different packages they have.
	instances, programs int
}

// publish returns the file's text, and the objects that it makes.
func (w syncFile) publish(ctx context.Context, b *bench) (text []byte, objects []object, err error) {
	instances := idleServers(w.instances)
	if err := b.publishPackages(ctx, instances[:w.programs]); err != nil {
		return nil, nil, err
	}
	text = []byte("packages:\n")
	for i, instance := range instances {
		text = fmt.Appendf(text, "  - {name: %s, package: '%s/%s'}\n", instance.name, b.packages(), instances[i%w.programs].name)
	}
	objects, err = objectsOf(instances)
	return text, objects, err
}

// newSync makes a namespace, and returns the arguments that sync a file with that text to it.
// The file has a folder of its own, so it starts with no lock file.
func (b *bench) newSync(ctx context.Context, text []byte) (namespace string, args []string, err error) {
	namespace, err = b.newNamespace(ctx)
	if err != nil {
		return "", nil, err
	}
	file := filepath.Join(b.dir, namespace, "packages.yaml")
	err = errors.Join(os.Mkdir(filepath.Dir(file), 0o755), os.WriteFile(file, text, 0o644))
	return namespace, []string{"sync", "-y", "-f", file, "--namespace", namespace}, err
}

func (w syncFile) stage(ctx context.Context, b *bench) (staged, error) {
	text, objects, err := w.publish(ctx, b)
	return staged{tools: []tool{kpkg}, prepare: func(ctx context.Context, t *trial) (task, error) {
		namespace, args, err := b.newSync(ctx, text)
		return task{
			timed: func(int) error {
				_, err := t.command(ctx, args...)
				return err
			},
			finish: func() error {
				return errors.Join(install{}.check(ctx, b.api, namespace, objects), b.clear(ctx, namespace, objects))
			},
		}, err
	}}, err
}
