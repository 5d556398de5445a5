package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
)

// fewFlags starts a node like one that came from an older RabbitMQ. It lacks feature flags that 4.2 requires.
const fewFlags = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec: {template: {spec: {containers: [{name: main, env: [{name: RABBITMQ_FEATURE_FLAGS, value: stream_filtering}]}]}}}
`

// TestKillRabbitMQUpgrade has a dependent publish to a classic and a quorum queue, with confirms.
func TestKillRabbitMQUpgrade(t *testing.T) {
	if !full || os.Getenv("KPKG_TEST_KUBECONFIG") != "" {
		t.Skip("it takes minutes, and the test cluster's image of a client: see make test-full")
	}
	s := newLab(t).newSite(t)
	inPod := func(pod string, command ...string) string {
		t.Helper()
		output, err := s.kubectl(append([]string{"exec", "-n", s.namespace, pod, "--"}, command...)...)
		noError(t, err)
		return output
	}
	serves := func(want string) func() {
		const query = "{rabbit_misc:version(), rabbit_feature_flags:is_enabled(message_containers), rabbit_feature_flags:is_enabled(khepri_db)}."
		return func() { mustSay(t, inPod("rabbitmq-0", "rabbitmqctl", "eval", query), want) }
	}
	after := func(part string) func(*http.Request) (bool, bool) {
		return func(r *http.Request) (bool, bool) { return strings.Contains(r.URL.Path, part), true }
	}
	onceConverted := func(*http.Request) (bool, bool) {
		return slices.ContainsFunc(listIn[batchv1.Job](s, "jobs"), func(job batchv1.Job) bool { return job.Status.Succeeded > 0 }), false
	}

	s.pushImages("slow/rabbitmq:3.13.7", "slow/rabbitmq:4.2.5", "slow/amqpclient")
	s.writeDependent("shop", "rabbitmq")
	noError(t, os.WriteFile(filepath.Join(s.packages, "flags.yaml"), []byte(fewFlags), 0o644))
	s.run("install rabbitmq@3.13 -y --patch flags.yaml")
	s.run("install ./shop.kpkg -y -f shop.yaml")
	s.killUpgrade(upgradeStory{
		instance: "rabbitmq",
		command:  "upgrade rabbitmq@4.2 -y --unpatch flags.yaml",
		steps:    []string{"inspect", "stop", "convert", "converted", pointOfNoReturn, "mark", "one-way-to-4.2", "start", "check"},
		cutsAt: map[string]func(*http.Request) (bool, bool){
			"inspect": after("/exec"), "stop": after("/statefulsets"), "convert": after("/jobs"), "converted": onceConverted,
			"mark": after("/persistentvolumeclaims"), "start": after("/statefulsets"), "check": after("/exec"),
		},
		undoIn: []string{"converted"},
		writer: writer{
			image: "docker.io/kpkg/amqpclient:1", secret: "binding.rabbitmq.shop",
			script: "amqp declare classic && amqp declare quorum x-queue-type=quorum || exit; " + writeLoop("amqp publish $n $n 1 classic quorum"),
		},
		stored: func() []string {
			inQuorum := strings.Fields(inPod("writer", "amqp", "peek", "quorum"))
			inClassic := strings.Fields(inPod("writer", "amqp", "peek", "classic"))
			return slices.DeleteFunc(inClassic, func(write string) bool { return !slices.Contains(inQuorum, write) })
		},
		servesOld: serves(`{"3.13.7",false,false}`),
		servesNew: serves(`{"4.2.5",true,false}`),
	})
}
