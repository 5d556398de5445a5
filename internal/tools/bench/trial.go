package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// sample is the cost of one row's commands in one trial. The floor has only a wall time.
type sample struct {
	wall, cpu time.Duration
	peakKiB   int64
	// background is the cost of the processes that outlived the commands.
	background background
}

type background struct {
	cpu     time.Duration
	peakKiB int64
	// stopped is set if the benchmark killed them before they had finished.
	stopped bool
}

// A trial is one tool's run through one series.
type trial struct {
	*bench
	tool  tool
	route *route
	// home holds the tool's caches.
	home string

	// sample is what commands are charged to.
	sample    *sample
	unsettled []*measurement
}

func (b *bench) newTrial(tool tool, via *route, home string) *trial {
	return &trial{bench: b, tool: tool, route: via, home: filepath.Join(b.dir, "home", home, string(tool)), sample: &sample{}}
}

func (t *trial) env() []string {
	return []string{"HOME=" + t.home, "KPKG_HOME=" + filepath.Join(t.home, "kpkg"), "KUBECONFIG=" + t.route.kubeconfig}
}

// A measurement is a run of internal/e2e/measure, which lasts until the command's last descendant has ended.
type measurement struct {
	*exec.Cmd
	figures *bufio.Reader
	sample  *sample
}

// command runs the tool, adds its cost to the sample, and returns all that it printed.
// It doesn't wait for what the tool leaves running: [trial.settle] does.
func (t *trial) command(ctx context.Context, args ...string) (string, error) {
	// With a pipe, the end of the output would be known only when measure ends.
	log, err := os.CreateTemp(t.dir, "output")
	if err != nil {
		return "", err
	}
	defer func() { _, _ = log.Close(), os.Remove(log.Name()) }()
	cmd := exec.CommandContext(ctx, t.measure, append([]string{t.programs[t.tool]}, args...)...)
	cmd.Env, cmd.Stderr = t.env(), log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	figures, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	m := &measurement{cmd, bufio.NewReader(figures), t.sample}
	var s sample
	if _, err := fmt.Fscanln(m.figures, &s.wall, &s.cpu, &s.peakKiB); err != nil {
		const end = 2000                   // Helm prints an error for each object
		_ = cmd.Wait()                     // measure has printed why it failed
		said, _ := os.ReadFile(log.Name()) // only for the message
		return "", fmt.Errorf("%s %q failed:\n%s", t.tool, args, said[max(0, len(said)-end):])
	}
	t.unsettled = append(t.unsettled, m)
	t.sample.wall += s.wall
	t.sample.cpu += s.cpu
	t.sample.peakKiB = max(t.sample.peakKiB, s.peakKiB)
	said, err := os.ReadFile(log.Name())
	return string(said), err
}

// settle waits for the processes that commands have left running, and adds their cost to
// those commands' samples. It kills the ones that are still there after limit.
func (t *trial) settle(limit time.Duration) error {
	unsettled := t.unsettled
	t.unsettled = nil
	timer := time.AfterFunc(limit, func() {
		for _, m := range unsettled {
			_ = m.Cancel() // it may have ended
		}
	})
	defer timer.Stop()
	var errs []error
	for _, m := range unsettled {
		var left background
		if _, err := fmt.Fscanln(m.figures, &left.cpu, &left.peakKiB, &left.stopped); err != nil {
			errs = append(errs, fmt.Errorf("reading the cost of %s's background processes: %w", t.tool, err))
		}
		_ = m.Wait() // the figures are all that it has to tell
		sum := m.sample.background
		m.sample.background = background{sum.cpu + left.cpu, max(sum.peakKiB, left.peakKiB), sum.stopped || left.stopped}
	}
	return errors.Join(errs...)
}

// bare adds the time that the floor's requests take to the sample.
func (t *trial) bare(requests func(*api) error) error {
	start := time.Now()
	err := requests(t.route.api)
	t.sample.wall += time.Since(start)
	return err
}
