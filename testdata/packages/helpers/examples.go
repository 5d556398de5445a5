package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

func install(c *sdk.Context, cfg Config) error {
	app := kube.NewDeployment(c.Name, image).Command("httpd", "-f", "-p", "8080")
	web := app.Port("http", 8080)
	app.Ready(web.TCPProbe())
	route, err := web.Service().Expose(c, cfg.Exposure)
	if err != nil {
		return err
	}
	return c.Apply(app, route)
}

func train(c *sdk.Context, _ Config) error {
	job := kube.NewJob(c.Name, "example.com/trainer:1.0").Command("train", "--epochs", "3")
	job.Object.Spec.ActiveDeadlineSeconds = new(int64(6 * 60 * 60))
	job.Container().Resources.Limits = map[string]k8s.Quantity{"nvidia.com/gpu": "2"}
	pod := job.Pod()
	pod.NodeSelector = map[string]string{"example.com/pool": "gpu"}
	pod.Tolerations = []k8s.Toleration{{Key: "nvidia.com/gpu", Operator: "Exists", Effect: "NoSchedule"}}
	pod.Affinity = &k8s.Affinity{NodeAffinity: &k8s.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &k8s.NodeSelector{NodeSelectorTerms: []k8s.NodeSelectorTerm{{
			MatchExpressions: []k8s.NodeSelectorRequirement{{Key: "example.com/gpu", Operator: "In", Values: []string{"a100", "h100"}}},
		}}},
	}}
	return c.Apply(job)
}
