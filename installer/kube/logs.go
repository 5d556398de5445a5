package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
)

const (
	maxLogLine = 64 << 10
	// logDrainTime bounds the wait for the streams of a Job that has ended.
	logDrainTime = 3 * time.Second
	// logRetryBudget is short, because some API servers can't reach their kubelets at all.
	logRetryBudget = 2 * time.Second
)

func (c *Cluster) logRequest(namespace, pod, container string) *rest.Request {
	return c.client.Get().AbsPath(object.Pods.Path(namespace, pod), "log").Param("container", container).SetHeader("Accept", "*/*")
}

// OpenLog returns a container's log. Each line starts with its time and a space.
func (c *Cluster) OpenLog(ctx context.Context, pod *corev1.Pod, query cluster.LogQuery) (io.ReadCloser, error) {
	request := c.logRequest(pod.Namespace, pod.Name, query.Container).Param("timestamps", "true").
		Param("follow", strconv.FormatBool(query.Follow)).Param("previous", strconv.FormatBool(query.Previous))
	if query.Tail >= 0 {
		request.Param("tailLines", strconv.FormatInt(query.Tail, 10))
	}
	switch {
	case !query.From.IsZero():
		request.Param("sinceTime", query.From.UTC().Format(time.RFC3339))
	case query.Since > 0:
		request.Param("sinceSeconds", strconv.FormatInt(int64(math.Ceil(query.Since.Seconds())), 10))
	}
	stream, err := request.Stream(retry.Streamed(retry.WithServerErrorBudget(ctx, logRetryBudget)))
	return stream, plain(err)
}

func (c *Cluster) logTail(ctx context.Context, pod *corev1.Pod, container string, previous bool) []string {
	text, err := c.logRequest(pod.Namespace, pod.Name, container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(logTailLines)).Param("limitBytes", "16384").DoRaw(ctx)
	if err != nil || len(text) == 0 || strings.HasPrefix(string(text), "unable to retrieve container logs") {
		return nil
	}
	return strings.Split(strings.TrimRight(string(text), "\n"), "\n")
}

// StreamLogs passes each log line of a Job's or a Pod's own containers to line, once and one call at a time, until stop is called.
//
// Stop first collects what is left. Its error says that lines are missing, because a stream broke off and could
// not be read again. A log that the cluster won't serve at all counts as empty.
func (c *Cluster) StreamLogs(ctx context.Context, job *object.Object, line func(string)) (stop func() error) {
	logs := &jobLogs{cluster: c, namespace: job.GetNamespace(), own: health.OwnContainers(job), line: line}
	following, stopFollowing := context.WithCancel(ctx)
	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		query := cluster.Query{Resource: object.Pods, Namespace: job.GetNamespace(), Labels: "controller-uid=" + string(job.GetUID())}
		if object.Is(job, object.KindPod) {
			query.Labels, query.Fields = "", byName(job.GetName())
		}
		// If the watch fails, stop still finds the pods.
		_ = c.Follow(watching, query, func(pods map[string]*object.Object) {
			for name, pod := range pods {
				logs.follow(following, name, object.Field[corev1.PodStatus](pod, "status"))
			}
		})
	})
	return func() error {
		defer stopFollowing()
		stopWatching()
		watcher.Wait()
		pods, err := c.PodsOf(ctx, job)
		for _, pod := range slices.Backward(pods) {
			logs.follow(following, pod.Name, pod.Status)
		}
		defer time.AfterFunc(logDrainTime, stopFollowing).Stop()
		logs.streams.Wait()
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		return logs.finish(ctx, pods)
	}
}

// jobLogs is the logs of one Job's containers.
type jobLogs struct {
	cluster   *Cluster
	namespace string
	// own names the containers that do the work, if that is known.
	own     []string
	streams sync.WaitGroup

	// mu guards containers and their field streaming, and is held during each call of line.
	mu         sync.Mutex
	containers []*containerLog
	line       func(string)
}

// containerLog is how much of one container's log has been passed on.
// The API can't resume a log at an exact place, so each read starts at the top and skips that much.
type containerLog struct {
	pod, name, id string
	streaming     bool

	// length and checksum describe the bytes that have been passed on.
	length   int64
	checksum uint32
	// unterminated is a last line without a newline. It is held back, as it may have been cut.
	unterminated string
	// reachedEOF says that a stream has ended in good order. A proxy or a kubelet that restarts can end one early.
	reachedEOF bool
	// complete says that the log has been read to its end since the container ended.
	complete bool
}

var errLogReplaced = errors.New("it has been rotated or deleted")

func containerStatuses(status corev1.PodStatus) []corev1.ContainerStatus {
	return slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
}

// follow streams the log of each of a pod's containers that has started, unless it is being streamed or is complete.
func (j *jobLogs) follow(ctx context.Context, pod string, status corev1.PodStatus) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, container := range containerStatuses(status) {
		ended := container.State.Terminated != nil
		started := container.State.Running != nil || ended
		isSidecar := len(j.own) > 0 && !slices.Contains(j.own, container.Name)
		if !started || isSidecar {
			continue
		}
		log := j.logOf(pod, container)
		if log.streaming || log.complete {
			continue
		}
		log.streaming = true
		j.streams.Go(func() {
			// After an error, the pod's next update or finish reads the log again.
			err := j.stream(ctx, log)
			j.mu.Lock()
			defer j.mu.Unlock()
			log.streaming = false
			if err == nil && ended {
				j.complete(log)
			}
		})
	}
}

func (j *jobLogs) logOf(pod string, container corev1.ContainerStatus) *containerLog {
	for _, log := range j.containers {
		if log.pod == pod && log.name == container.Name && log.id == container.ContainerID {
			return log
		}
	}
	log := &containerLog{pod: pod, name: container.Name, id: container.ContainerID}
	j.containers = append(j.containers, log)
	return log
}

func (j *jobLogs) complete(log *containerLog) {
	if log.unterminated != "" {
		j.line(log.unterminated)
	}
	log.complete = true
}

func (j *jobLogs) stream(ctx context.Context, log *containerLog) error {
	ctx = retry.Streamed(retry.WithServerErrorBudget(ctx, logRetryBudget))
	stream, err := j.cluster.logRequest(j.namespace, log.pod, log.name).Param("follow", "true").Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	return j.passOn(log, stream)
}

// passOn reads a log from its top, and passes on the whole lines that are new.
func (j *jobLogs) passOn(log *containerLog, text io.Reader) error {
	skipped := crc32.NewIEEE()
	_, err := io.CopyN(skipped, text, log.length)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err != nil || skipped.Sum32() != log.checksum {
		return errLogReplaced
	}
	for reader := bufio.NewReaderSize(text, maxLogLine); ; {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			log.unterminated, log.reachedEOF = string(line), true
			return nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		log.length += int64(len(line))
		log.checksum = crc32.Update(log.checksum, crc32.IEEETable, line)
		log.unterminated, log.reachedEOF = "", false
		j.mu.Lock()
		j.line(strings.TrimSuffix(strings.TrimSuffix(string(line), "\n"), "\r"))
		j.mu.Unlock()
	}
}

// finish reads the rest of each log that may be incomplete. No stream is running.
func (j *jobLogs) finish(ctx context.Context, pods []corev1.Pod) error {
	for _, log := range j.containers {
		if log.complete {
			continue
		}
		err := j.readRest(ctx, log, pods)
		cutShort := log.length > 0 && !log.reachedEOF
		if err != nil && cutShort {
			return fmt.Errorf("the log of pod %s broke off, and the rest can't be read: %w", log.pod, err)
		}
		if cluster.Interrupted(ctx, err) {
			return cmp.Or(err, context.Cause(ctx))
		}
		j.complete(log)
	}
	return nil
}

func (j *jobLogs) readRest(ctx context.Context, log *containerLog, pods []corev1.Pod) error {
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == log.pod })
	if i < 0 {
		return errLogReplaced
	}
	for _, container := range containerStatuses(pods[i].Status) {
		last := container.LastTerminationState.Terminated
		current := container.ContainerID == log.id
		previous := !current && last != nil && last.ContainerID == log.id
		if container.Name != log.name {
			continue
		}
		if !current && !previous {
			break
		}
		request := j.cluster.logRequest(j.namespace, log.pod, log.name).Param("previous", strconv.FormatBool(previous))
		text, err := send(retry.WithServerErrorBudget(ctx, logRetryBudget), request)
		if err != nil {
			return err
		}
		return j.passOn(log, bytes.NewReader(text))
	}
	return errLogReplaced
}
