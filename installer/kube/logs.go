package kube

import (
	"bufio"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

const (
	maxLogLine = 64 << 10
	// logDrainTime bounds the wait for the last lines of a Job that has ended.
	logDrainTime = 3 * time.Second
)

func (c *Cluster) logRequest(namespace, pod, container string) *rest.Request {
	return c.client.Get().AbsPath(object.Pods.Path(namespace, pod), "log").Param("container", container).SetHeader("Accept", "*/*")
}

func (c *Cluster) logTail(ctx context.Context, pod *corev1.Pod, container string, previous bool) []string {
	text, err := c.logRequest(pod.Namespace, pod.Name, container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(logTailLines)).Param("limitBytes", "16384").DoRaw(ctx)
	if err != nil || len(text) == 0 || strings.HasPrefix(string(text), "unable to retrieve container logs") {
		return nil
	}
	return strings.Split(strings.TrimRight(string(text), "\n"), "\n")
}

// StreamLogs passes the log lines of a Job's containers to line, one call at a
// time, until stop is called. Stop first collects what is left of ended containers.
func (c *Cluster) StreamLogs(ctx context.Context, job *object.Object, line func(string)) (stop func()) {
	ctx, cancel := context.WithCancel(withRetryBudget(ctx, 2*time.Second))
	var (
		mu       sync.Mutex
		followed = map[string]bool{}
		streams  sync.WaitGroup
	)
	follow := func(pod string, status corev1.PodStatus) {
		mu.Lock()
		defer mu.Unlock()
		for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
			key := pod + "/" + container.Name + "/" + container.ContainerID
			if followed[key] || container.State.Running == nil && container.State.Terminated == nil {
				continue
			}
			followed[key] = true
			streams.Go(func() {
				c.followLog(ctx, c.logRequest(job.GetNamespace(), pod, container.Name), func(text string) {
					mu.Lock()
					defer mu.Unlock()
					line(text)
				})
			})
		}
	}
	watching, stopWatching := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		query := cluster.Query{Resource: object.Pods, Namespace: job.GetNamespace(), Labels: "controller-uid=" + string(job.GetUID())}
		// Logs are a courtesy: the Job's own status decides whether it worked.
		_ = c.Follow(watching, query, func(pods map[string]*object.Object) {
			for name, pod := range pods {
				follow(name, object.Field[corev1.PodStatus](pod, "status"))
			}
		})
	}()
	return func() {
		defer cancel()
		defer time.AfterFunc(logDrainTime, cancel).Stop()
		stopWatching()
		<-watched
		pods, _ := c.PodsOf(ctx, job)
		for _, pod := range slices.Backward(pods) {
			follow(pod.Name, pod.Status)
		}
		streams.Wait()
	}
}

func (c *Cluster) followLog(ctx context.Context, request *rest.Request, line func(string)) {
	stream, err := request.Param("follow", "true").Stream(ctx)
	if err != nil {
		return
	}
	defer func() { _ = stream.Close() }()
	for reader := bufio.NewReaderSize(stream, maxLogLine); ; {
		text, _, err := reader.ReadLine()
		if err != nil {
			return
		}
		line(string(text))
	}
}
