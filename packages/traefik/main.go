// The traefik package runs an ingress controller for the whole cluster.
package main

import (
	"errors"
	"fmt"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const officialImage = "docker.io/library/traefik:v3.7.1"

type config struct {
	Replicas           int32             `json:"replicas" doc:"Number of pods" default:"1" min:"1"`
	ServiceType        string            `json:"serviceType" doc:"How traffic reaches the pods" default:"LoadBalancer" enum:"LoadBalancer,NodePort,ClusterIP"`
	ServiceAnnotations map[string]string `json:"serviceAnnotations" doc:"Annotations of the Service, such as those that configure a cloud's load balancer"`
	DefaultClass       bool              `json:"defaultClass" doc:"Be the default IngressClass and serve Ingresses with no class, unless the cluster has another controller" default:"true"`
	RedirectToHTTPS    bool              `json:"redirectToHTTPS" doc:"Redirect all plain HTTP to HTTPS, and not just that for hosts with TLS"`
	AccessLog          bool              `json:"accessLog" doc:"Log every request"`
	LogLevel           string            `json:"logLevel" doc:"Least severity that is logged" default:"INFO" enum:"DEBUG,INFO,WARN,ERROR"`
	Resources          kube.Resources    `json:"resources" doc:"CPU and memory; by default each pod requests 50m and 64Mi"`
	Image              string            `json:"image" doc:"Container image, with traefik 3.7 or a later 3.x on its PATH" default:"docker.io/library/traefik:v3.7.1" min:"1"`
}

func main() {
	sdk.Main(sdk.Package[config]{Images: []string{officialImage}, Install: install, Check: check})
}

func install(c *sdk.Context, cfg config) error {
	cl, err := readCluster(c)
	if err != nil {
		return err
	}
	if err := cl.checkClassIsFree(); err != nil {
		return err
	}
	asDefault := cfg.DefaultClass && cl.mayBeDefault(c)
	plan, err := cl.planHandover(cfg.DefaultClass, asDefault)
	if err != nil {
		return err
	}
	cl.announce(c, plan)

	proxy := kube.NewDeployment(c.Name, cfg.Image).Replicas(cfg.Replicas).
		Resources(cfg.Resources.OrRequests("50m", "64Mi")).
		Command(append(command(c, cfg), filterFlags(c.Name, cfg.DefaultClass, plan.inherited)...)...)
	if err := mountFilter(proxy, c.Name); err != nil {
		return err
	}
	// The plugin judges an Ingress when that changes. New pods judge them all again, as a change of the default needs.
	proxy.Object.Spec.Template.Metadata.Annotations = map[string]string{defaultAnnotation: strconv.FormatBool(asDefault)}
	proxy.Pod().ServiceAccountName, proxy.Pod().AutomountServiceAccountToken = c.Name, new(true)

	service := proxy.Port("web", 8000).ServiceOn(80)
	proxy.Port("websecure", 8443).ServiceOn(443)
	service.Object.Spec.Type = cfg.ServiceType
	service.Object.Metadata.Annotations = cfg.ServiceAnnotations
	ping := proxy.Port("ping", 8080).HTTPProbe("/ping")
	proxy.Ready(ping).Live(ping)

	c.Note(fmt.Sprintf("Traefik serves Ingresses of the class %s. Point their hosts at the address in\n  kubectl get service -n %s %[1]s\nIf that stays pending, the cluster has no load balancer: use the node ports that it shows.",
		c.Name, c.Namespace))
	return errors.Join(c.Apply(access(c), cl.newClass(asDefault), proxy, service), c.Export("class", c.Name))
}

// serviceOf returns the instance's Service, as NAMESPACE/NAME.
func serviceOf(c *sdk.Context) string { return c.Namespace + "/" + kube.Name(c.Name) }

func command(c *sdk.Context, cfg config) []string {
	words := []string{
		"traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--log.level=" + cfg.LogLevel, "--log.noColor=true",
		// Without asDefault, Ingresses would be served on every entry point, and so in clear on that of the probes.
		"--entryPoints.web.address=:8000", "--entryPoints.web.asDefault=true",
		"--entryPoints.websecure.address=:8443", "--entryPoints.websecure.asDefault=true", "--entryPoints.websecure.http.tls=true",
		"--entryPoints.ping.address=:8080", "--ping.entryPoint=ping",
		"--providers.kubernetesIngress.ingressEndpoint.publishedService=" + serviceOf(c),
		"--accessLog=" + strconv.FormatBool(cfg.AccessLog),
	}
	if cfg.RedirectToHTTPS {
		words = append(words, "--entryPoints.web.http.redirections.entryPoint.to=:443")
	}
	return words
}

func check(c *sdk.Context, _ config) error {
	// The answer may be any Ingress's, or 404 if none matches. That there is one shows that the Service leads to Traefik.
	_, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Port: "web", Method: "HEAD"})
	return err
}
