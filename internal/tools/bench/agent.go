package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	agentNamespaces, agentPerFile = 5, 200
	agentEdits                    = 20
	agentRest                     = time.Minute
)

// The instances are web servers with no pod and no address, of which one node couldn't hold so many.
const agentEntry = `
  - name: web-%d
    package: %s/web
    patches:
      - {target: {kind: Deployment}, patch: {spec: {replicas: 0}}}
      - {target: {kind: Service}, patch: {spec: {clusterIP: None}}}`

// measureAgent installs 1,000 instances with sync, and has `repair --watch` look after them.
func (b *bench) measureAgent(ctx context.Context, w io.Writer) error {
	namespaces, syncTime, err := b.syncMany(ctx)
	if err != nil {
		return err
	}
	via, err := b.proxied(0)
	if err != nil {
		return err
	}
	defer via.proxy.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	agent := exec.CommandContext(ctx, b.programs[kpkg], "repair", "--watch", "--all-namespaces")
	agent.Env = []string{"KPKG_HOME=" + filepath.Join(b.dir, "agent"), "KUBECONFIG=" + via.kubeconfig}
	said, err := agent.StderrPipe()
	began := time.Now()
	err = cmp.Or(err, agent.Start())
	if err != nil {
		return err
	}
	defer func() { stop(); _ = agent.Wait() }() // it is killed
	lines := bufio.NewScanner(said)
	for !strings.Contains(lines.Text(), "records checked") {
		if !lines.Scan() {
			return errors.New("the agent ended before it had checked the instances")
		}
	}
	start := time.Since(began)
	go func() { _, _ = io.Copy(io.Discard, said) }()

	via.restart()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(agentRest):
	}
	atRest := count(via.restart(), func(r request) bool { return !r.URL.Query().Has("watch") })

	var reactions []time.Duration
	for i := range agentEdits {
		took, err := b.reaction(ctx, fmt.Sprintf("/api/v1/namespaces/%s/configmaps/web-%d", namespaces[i%agentNamespaces], i))
		if err != nil {
			return err
		}
		reactions = append(reactions, took)
	}
	slices.Sort(reactions)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.Process.Pid))
	if err != nil {
		return err
	}
	var peakKiB float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &peakKiB); err != nil {
		return fmt.Errorf("reading the agent's peak memory: %w", err)
	}
	_, err = fmt.Fprintf(w, `
| With %d instances | Figure | Goal |
|---|---|---|
| Installing them by sync, for each file of %d | %s | |
| The agent's first check of all | %s | |
| Its requests in %s at rest, but for watches | %d | 0 |
| From an edit to its repair: median, and longest of %d | %s, %s | 2 s |
| Its peak memory | %.0f MB | 200 MB |
`, agentNamespaces*agentPerFile, agentPerFile, seconds(syncTime), seconds(start), agentRest, atRest,
		agentEdits, seconds(reactions[agentEdits/2]), seconds(slices.Max(reactions)), peakKiB*1024/1e6)
	return err
}

// syncMany returns the instances' namespaces, and the mean time of a sync.
func (b *bench) syncMany(ctx context.Context) (namespaces []string, mean time.Duration, err error) {
	if _, err := b.publish(ctx, web[0]); err != nil {
		return nil, 0, err
	}
	t := b.newTrial(kpkg, b.direct(), "syncer")
	for range agentNamespaces {
		namespace, err := b.newNamespace(ctx)
		if err != nil {
			return nil, 0, err
		}
		namespaces = append(namespaces, namespace)
		file, text := filepath.Join(b.dir, namespace+".yaml"), []byte("packages:")
		for i := range agentPerFile {
			text = fmt.Appendf(text, agentEntry, i, b.packages())
		}
		if err := os.WriteFile(file, text, 0o644); err != nil {
			return nil, 0, err
		}
		if _, err := t.command(ctx, "sync", "-y", "-f", file, "--namespace", namespace); err != nil {
			return nil, 0, err
		}
		log.Printf("agent     %d instances after %s", len(namespaces)*agentPerFile, seconds(t.sample.wall))
	}
	return namespaces, t.sample.wall / agentNamespaces, t.settle(patience)
}

// reaction edits a ConfigMap, and times its repair.
func (b *bench) reaction(ctx context.Context, path string) (time.Duration, error) {
	const edited = "edited"
	began := time.Now()
	err := b.api.do(ctx, http.MethodPatch, path, http.Header{"Content-Type": {"application/merge-patch+json"}}, fmt.Appendf(nil, `{"data":{"index.html":%q}}`, edited), nil)
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
			var live corev1.ConfigMap
			err := b.api.get(ctx, path, &live)
			return live.Data["index.html"] != edited, err
		})
	}
	return time.Since(began), err
}
