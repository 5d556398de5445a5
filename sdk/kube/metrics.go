package kube

import (
	"errors"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// MetricsRequest is what a dependent sends to the provider of "metrics", version 1.
type MetricsRequest struct {
	Targets []MetricsTarget `json:"targets,omitzero"`
	Rules   []Rule          `json:"rules,omitzero"`
}

// MetricsTarget names a port of a headless Service in the dependent's namespace. Each pod behind it is scraped over plain HTTP.
type MetricsTarget struct {
	Service string `json:"service"`
	// Port is the name of the Service's port.
	Port string `json:"port"`
	Path string `json:"path"`
}

// MetricsScraper is the provider's export "scraper": the pods from which scrapes come.
type MetricsScraper struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels"`
}

// Rule is an alerting or a recording rule of Prometheus: set Alert or Record. In Expr, $job stands for the instance's
// job, as in `up{job="$job"} == 0`. The provider sets the labels job and namespace of the result.
type Rule struct {
	Alert       string            `json:"alert,omitzero"`
	Record      string            `json:"record,omitzero"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitzero"`
	Labels      map[string]string `json:"labels,omitzero"`
	Annotations map[string]string `json:"annotations,omitzero"`
}

// Offer is a [Metrics] or a [Rule].
type Offer interface {
	addTo(*MetricsRequest)
}

func (r Rule) addTo(request *MetricsRequest) { request.Rules = append(request.Rules, r) }

// Metrics is a port at which a workload's pods can serve metrics. It changes nothing until [OfferMetrics] finds a provider.
type Metrics struct {
	pods   *pods
	number int32
	path   string
}

// Metrics names the port, declared or not, at which the pods serve /metrics.
func (w *Workload[T]) Metrics(port int32) *Metrics {
	return &Metrics{pods: w.pods, number: port, path: "/metrics"}
}

// Path replaces /metrics.
func (m *Metrics) Path(path string) *Metrics {
	m.path = path
	return m
}

func (m *Metrics) target() MetricsTarget {
	return MetricsTarget{Service: Name(m.pods.name, "metrics"), Port: "http-" + string(k8s.Int(m.number)), Path: m.path}
}

func (m *Metrics) addTo(request *MetricsRequest) {
	request.Targets = append(request.Targets, m.target())
}

// OfferMetrics registers ports and rules with the provider of "metrics", and reports whether there is one. If not, it changes nothing.
// Call it once, before applying the workloads, and list `metrics: ^1` under suggests in kpkg.yaml.
//
//	offered, err := kube.OfferMetrics(c, app.Metrics(9090))
//
// Each workload then brings the headless Service NAME-metrics, to which no route leads, and its network policy admits the provider.
func OfferMetrics(c *sdk.Context, offers ...Offer) (offered bool, err error) {
	var request MetricsRequest
	for _, offer := range offers {
		offer.addTo(&request)
	}
	provider, err := c.BindWith("metrics", request)
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var scraper MetricsScraper
	if err := provider.Get("scraper", &scraper); err != nil {
		return false, err
	}
	for _, offer := range offers {
		if metrics, ok := offer.(*Metrics); ok {
			metrics.publish(scraper)
		}
	}
	return true, nil
}

// publish adds the port to the workload's Service for metrics, and declares it if no container does.
func (m *Metrics) publish(scraper MetricsScraper) {
	target := m.target()
	if !m.isDeclared() {
		m.pods.main().Port("metrics-"+string(k8s.Int(m.number)), m.number)
	}
	var service *metricsService
	for _, used := range m.pods.uses {
		// A worker has the uses of the workload that it was copied from.
		if earlier, ok := used.(*metricsService); ok && earlier.pods == m.pods {
			service = earlier
		}
	}
	if service == nil {
		service = &metricsService{pods: m.pods, scraper: scraper, object: &k8s.Service{
			Metadata: k8s.ObjectMeta{Name: target.Service},
			// A pod that isn't ready must show as a target that is down, and not vanish.
			Spec: k8s.ServiceSpec{ClusterIP: "None", Selector: m.pods.selector(), PublishNotReadyAddresses: true},
		}}
		m.pods.use(service)
	}
	spec := &service.object.Spec
	spec.Ports = put(spec.Ports, k8s.ServicePort{Name: target.Port, Port: m.number, TargetPort: k8s.Int(m.number), Protocol: "TCP"},
		func(old *k8s.ServicePort) bool { return old.Port == m.number })
}

func (m *Metrics) isDeclared() bool {
	spec := &m.pods.template.Spec
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		for _, port := range container.Ports {
			if port.ContainerPort == m.number && port.Protocol != "UDP" {
				return true
			}
		}
	}
	return false
}

// metricsService is the headless Service by which the provider finds a workload's pods.
type metricsService struct {
	object   *k8s.Service
	pods     *pods
	scraper  MetricsScraper
	admitted bool
}

// Objects returns the Service. It opens the network policy only now, as the program may make that after its offer.
func (s *metricsService) Objects() ([]any, error) {
	// This names no concrete type, so that a program with no policy is linked without it.
	policy, hasPolicy := s.pods.policy.(interface {
		admitScraper(MetricsScraper, []k8s.ServicePort)
	})
	if hasPolicy && !s.admitted {
		policy.admitScraper(s.scraper, s.object.Spec.Ports)
		s.admitted = true
	}
	return []any{s.object}, nil
}

func (n *NetworkPolicy) admitScraper(scraper MetricsScraper, ports []k8s.ServicePort) {
	rule := k8s.NetworkPolicyIngressRule{From: []k8s.NetworkPolicyPeer{{
		NamespaceSelector: &k8s.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": scraper.Namespace}},
		PodSelector:       &k8s.LabelSelector{MatchLabels: scraper.Labels},
	}}}
	for _, port := range ports {
		rule.Ports = append(rule.Ports, policyPort("TCP", port.Port))
	}
	n.Object.Spec.Ingress = append(n.Object.Spec.Ingress, rule)
}
