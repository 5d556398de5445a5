package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// undo is the work of abandoning a sync of so many instances, which was killed on another machine with its locks held.
type undo struct{ instances int }

func (w undo) stage(ctx context.Context, b *bench) (staged, error) {
	text, objects, err := syncFile{w.instances, 1}.publish(ctx, b)
	return staged{tools: []tool{kpkg}, prepare: func(ctx context.Context, t *trial) (task, error) {
		namespace, args, err := b.newSync(ctx, text)
		if err == nil {
			err = w.killSync(ctx, b, namespace, append(args, "--atomic"))
		}
		return task{
			timed: func(int) error {
				ctx, cancel := context.WithTimeoutCause(ctx, undoLimit, fmt.Errorf("it was stopped after %s", undoLimit))
				defer cancel()
				_, err := t.command(ctx, "history", "undo", "-y", "--namespace", namespace)
				if err != nil {
					return errors.Join(context.Cause(ctx), err)
				}
				return nil
			},
			finish: func() error {
				return errors.Join(w.check(ctx, b.api, namespace, objects), b.clear(ctx, namespace, objects))
			},
		}, err
	}}, err
}

// undoLimit keeps an undo that waits for each lock in turn from holding the benchmark up.
const undoLimit = 5 * lockTimeout

// killSync runs a sync with a home of its own, and kills it as it writes the last instance's Deployment.
func (w undo) killSync(ctx context.Context, b *bench, namespace string, args []string) error {
	running, kill := context.WithCancel(ctx)
	defer kill()
	var mu sync.Mutex
	written := map[string]bool{}
	proxy, err := faultproxy.Start(b.api.config, faultproxy.Options{Intercept: func(reply http.ResponseWriter, r *http.Request, server http.Handler) {
		mu.Lock()
		if faultproxy.IsWrite(r) && strings.Contains(r.URL.Path, "/deployments/") {
			written[r.URL.Path] = true
		}
		dead := len(written) == w.instances
		mu.Unlock()
		if dead {
			kill()
			faultproxy.Drop()
		}
		server.ServeHTTP(reply, r)
	}})
	if err != nil {
		return err
	}
	defer proxy.Close()
	via := &route{kubeconfig: filepath.Join(b.dir, namespace, "kubeconfig")}
	if err := proxy.WriteKubeconfig(via.kubeconfig, ""); err != nil {
		return err
	}
	cmd := exec.CommandContext(running, b.programs[kpkg], args...)
	cmd.Env = b.newTrial(kpkg, via, namespace).env()
	said, _ := cmd.CombinedOutput() // it is meant to fail
	if running.Err() == nil {
		return fmt.Errorf("the sync ended before it could be killed:\n%s", said)
	}
	var leases metav1.PartialObjectMetadataList
	if err := b.api.get(ctx, "/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/leases", &leases); err != nil {
		return err
	}
	if len(leases.Items) == 0 {
		return errors.New("the killed sync left no Lease in " + namespace)
	}
	return nil
}

func (undo) check(ctx context.Context, a *api, namespace string, objects []object) error {
	live, err := a.listKinds(ctx, namespace, objects)
	if err != nil {
		return err
	}
	return noneLeft(objects, live)
}

func noneLeft(objects []object, live []unstructured.Unstructured) error {
	found := byID(live)
	for _, o := range objects {
		if _, there := found[idOf(o.Unstructured)]; there {
			return errors.New("it left " + idOf(o.Unstructured))
		}
	}
	return nil
}
