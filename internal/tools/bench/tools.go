package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

type tool string

const (
	kpkg    tool = "kpkg"
	helm    tool = "helm"
	kubectl tool = "kubectl"
	// floor is the benchmark itself, making the least requests that do the work.
	floor tool = "floor"
)

var tools = []tool{kpkg, helm, kubectl, floor}

func (t tool) String() string { return string(t) }

func (t tool) title() string {
	if t == helm {
		return "Helm"
	}
	return string(t)
}

// sample is the cost of one run. The floor has only a wall time.
type sample struct {
	wall, cpu time.Duration
	peakKiB   int64
}

// A trial is one run of one tool.
type trial struct {
	*bench
	tool  tool
	route *route
	// home holds the tool's caches, and lasts for the row.
	home string

	sample sample
}

func (t *trial) kpkgHome() string { return filepath.Join(t.home, "kpkg") }

// command runs the tool, adds its cost to the sample, and returns all that it printed.
func (t *trial) command(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, t.measure, append([]string{t.programs[t.tool]}, args...)...)
	cmd.Env = []string{"HOME=" + t.home, "KPKG_HOME=" + t.kpkgHome(), "KUBECONFIG=" + t.route.kubeconfig}
	var said bytes.Buffer
	cmd.Stderr = &said
	figures, err := cmd.Output()
	if err != nil {
		const end = 2000 // Helm prints an error for each object
		return "", fmt.Errorf("%s %q: %w\n%s", t.tool, args, err, said.Bytes()[max(0, said.Len()-end):])
	}
	var s sample
	if _, err := fmt.Sscan(string(figures), &s.wall, &s.cpu, &s.peakKiB); err != nil {
		return "", fmt.Errorf("reading the figures %q: %w", figures, err)
	}
	t.sample = sample{t.sample.wall + s.wall, t.sample.cpu + s.cpu, max(t.sample.peakKiB, s.peakKiB)}
	return said.String(), nil
}

// bare adds the time that the floor's requests take to the sample.
func (t *trial) bare(requests func(*api) error) error {
	start := time.Now()
	err := requests(t.route.api)
	t.sample.wall += time.Since(start)
	return err
}

// output runs a program that isn't being measured.
func output(ctx context.Context, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var said bytes.Buffer
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), &said
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %q: %w\n%s", program, args, err, &said)
	}
	return string(bytes.TrimSpace(out)), nil
}
