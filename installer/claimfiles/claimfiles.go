// Package claimfiles copies the files of claims, as tar streams, through a pod of its own that mounts them.
package claimfiles

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// DefaultImage has the sh, tar, find, xargs and pidof that a copy needs.
const DefaultImage = "docker.io/library/busybox:1.35"

const (
	pollPeriod     = 250 * time.Millisecond
	cleanUpTimeout = 30 * time.Second

	saveScript = `cd "$0" && tar -c -f - .; status=$?; [ $status -le 1 ] || exit $status; [ $status = 0 ] || echo "` + incomplete + `" >&2`
	incomplete = "tar has failed"
)

// Copier works in one namespace.
type Copier struct {
	Client    cluster.Client
	Namespace string
	// Image is [DefaultImage] if empty.
	Image string
	// Timeout bounds the wait for the pod.
	Timeout time.Duration
}

// Pod has claims mounted.
type Pod struct {
	client cluster.Client
	pod    *corev1.Pod
	claims []string
}

// With calls use while a pod has the claims mounted. The pod goes where one with the spec like would, which may be nil, and has
// its identity unless it may be root.
func (c Copier) With(ctx context.Context, claims []string, like *corev1.PodSpec, writable bool, use func(Pod) error) error {
	job, err := c.admissibleJob(ctx, claims, cmp.Or(like, &corev1.PodSpec{}), writable)
	if err != nil {
		return err
	}
	// A killed run may have left its own, with a command still running.
	if err := c.remove(ctx, job.GetName()); err != nil {
		return err
	}
	created, err := c.Client.Create(ctx, object.Jobs, job, cluster.WriteOptions{Manager: "kpkg"})
	if err != nil {
		return fmt.Errorf("can't make a Job to copy the files of %s: %w", strings.Join(claims, ", "), err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		_ = c.Client.Delete(ctx, object.Jobs, created) // it also ends by itself
	}()
	pod, err := c.awaitPod(ctx, created)
	if err != nil {
		return fmt.Errorf("the pod that copies the files of %s doesn't start: %w\nIf the cluster can't pull %s, name a copy of it with --helper-image",
			strings.Join(claims, ", "), err, cmp.Or(c.Image, DefaultImage))
	}
	return use(Pod{c.Client, pod, claims})
}

func (c Copier) remove(ctx context.Context, name string) error {
	earlier, err := c.Client.Get(ctx, object.Jobs, c.Namespace, name)
	if err != nil || earlier == nil {
		return err
	}
	if err := c.Client.Delete(ctx, object.Jobs, earlier); err != nil {
		return err
	}
	ctx, cancel := cluster.WithTimeout(ctx, c.Timeout)
	defer cancel()
	gone := cluster.Wait{Target: object.Target{Resource: object.Jobs, Namespace: c.Namespace, Name: name}, Gone: true}
	return c.Client.Await(ctx, []cluster.Wait{gone}, "", func(cluster.Problem) {})
}

func (c Copier) awaitPod(ctx context.Context, job *object.Object) (*corev1.Pod, error) {
	const pollsPerDiagnosis = 12
	waiting, cancel := cluster.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var problem *cluster.Problem
	for polls := 1; ; polls++ {
		pods, err := c.Client.PodsOf(waiting, job)
		if len(pods) > 0 && object.PodReady(&pods[0]) {
			return &pods[0], nil
		}
		if err != nil && waiting.Err() == nil {
			return nil, err
		}
		if polls%pollsPerDiagnosis == 0 {
			problem = cmp.Or(c.Client.Diagnose(waiting, job), problem)
		}
		if problem != nil && (problem.Permanent || waiting.Err() != nil) {
			return nil, &cluster.NotReadyError{Problem: *problem}
		}
		if waiting.Err() != nil {
			return nil, context.Cause(waiting)
		}
		time.Sleep(pollPeriod)
	}
}

func (p Pod) run(ctx context.Context, script, claim string, data cluster.Streams) (stderr string, err error) {
	call := protocol.Exec{Container: containerName, Command: []string{"sh", "-c", script, mountPath(slices.Index(p.claims, claim))}}
	output, err := p.client.Stream(ctx, p.pod, call, data)
	if err == nil && output.Code != 0 {
		err = fmt.Errorf("exit code %d: %s", output.Code, lastLines(output.Stderr))
	}
	return output.Stderr, err
}

// Save writes a claim's files. It leaves out those that are deleted meanwhile, and fails for any other that it can't read.
func (p Pod) Save(ctx context.Context, claim string, out io.Writer) error {
	stderr, err := p.run(ctx, saveScript, claim, cluster.Streams{Out: out})
	if err == nil && strings.Contains(stderr, incomplete) && !onlyVanished(stderr) {
		advice := "If a file has changed while it was read, try again, or stop the pods first"
		if strings.Count(stderr, "Permission denied") > strings.Count(stderr, "./lost+found") {
			advice = "Let the app's user read its files, or let the namespace admit a pod that runs as root"
		}
		err = fmt.Errorf("%s\n%s", lastLines(stderr), advice)
	}
	if err != nil {
		return fmt.Errorf("can't read the files of the claim %s: %w", claim, err)
	}
	return nil
}

// onlyVanished reports whether tar has come to its end, and has complained of nothing but files that were gone, and what is no data.
func onlyVanished(stderr string) bool {
	const ended = "error exit delayed from previous errors"
	for line := range strings.Lines(stderr) {
		isHarmless := func(end string) bool { return strings.HasSuffix(strings.TrimSpace(line), end) }
		// Only root may read the file system's own folder.
		if !slices.ContainsFunc([]string{"./lost+found: Permission denied", "./lost+found': Permission denied", "No such file or directory", "socket ignored", ended, incomplete}, isHarmless) {
			return false
		}
	}
	return strings.Contains(stderr, ended) && len(stderr) < cluster.KeptStderrBytes
}

func lastLines(text string) string {
	const shown = 5
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, incomplete, "")), "\n")
	return strings.Join(lines[max(0, len(lines)-shown):], "\n  | ")
}
