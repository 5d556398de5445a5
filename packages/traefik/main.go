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

// The Service's ports.
const httpPort, httpsPort = 80, 443

// metricsPort is the pods' alone: neither the Service nor any route leads to it.
const metricsPort = 9100

type config struct {
	Replicas           int32             `json:"replicas" doc:"Number of pods" default:"1" min:"1"`
	ServiceType        string            `json:"serviceType" doc:"How traffic reaches the pods" default:"LoadBalancer" enum:"LoadBalancer,NodePort,ClusterIP"`
	ServiceAnnotations map[string]string `json:"serviceAnnotations" doc:"Annotations of the Service, such as those that configure a cloud's load balancer"`
	DefaultClass       bool              `json:"defaultClass" doc:"Be the default IngressClass and serve Ingresses with no class, unless the cluster has another controller" default:"true"`
	Gateway            bool              `json:"gateway" doc:"Serve Gateway API too, with a GatewayClass and a Gateway of the instance's name. Brings gateway-api if the cluster has no such CRDs"`
	RedirectToHTTPS    bool              `json:"redirectToHTTPS" doc:"Redirect all plain HTTP to HTTPS, and not just that for hosts with TLS"`
	AccessLog          bool              `json:"accessLog" doc:"Log every request"`
	LogLevel           string            `json:"logLevel" doc:"Least severity that is logged" default:"INFO" enum:"DEBUG,INFO,WARN,ERROR"`
	Resources          kube.Resources    `json:"resources" doc:"CPU and memory; by default each pod requests 50m and 64Mi"`
	Image              string            `json:"image" doc:"Container image, with traefik 3.7.1 or a later 3.x on its PATH" default:"docker.io/library/traefik:v3.7.1" min:"1"`
}

func main() {
	sdk.Main(sdk.Package[config]{Images: []string{officialImage}, Install: install, Check: check})
}

func install(c *sdk.Context, cfg config) error {
	if cfg.Gateway {
		if err := requireGatewayAPI(c); err != nil {
			return err
		}
	}
	cl, err := readCluster(c)
	if err != nil {
		return err
	}
	if err := cl.checkClassIsFree(); err != nil {
		return err
	}
	r, err := cl.chooseRole(c, cfg)
	if err != nil {
		return err
	}
	if r == secondRole {
		c.Note("As a second Traefik, " + c.Name + " serves only the Ingresses that name its class. If it is to be private, set serviceType or serviceAnnotations for that.")
	}
	asDefault := r == mainRole && cl.mayBeDefault(c)
	plan, err := cl.planHandover(r == mainRole, asDefault)
	if err != nil {
		return err
	}
	cl.announce(c, plan)

	proxy := kube.NewDeployment(c.Name, cfg.Image).Replicas(cfg.Replicas).
		Resources(cfg.Resources.OrRequests("50m", "64Mi"))
	metrics, err := kube.OfferMetrics(c, proxy.Metrics(metricsPort))
	if err != nil {
		return err
	}
	proxy.Command(append(command(c, cfg, metrics), filterFlags(c.Name, r, plan.inherited)...)...)
	if err := mountFilter(proxy, c.Name); err != nil {
		return err
	}
	// The plugin judges an Ingress when that changes. New pods judge them all again, as a change of the default needs.
	proxy.Object.Spec.Template.Metadata.Annotations = map[string]string{defaultAnnotation: strconv.FormatBool(asDefault)}
	proxy.Pod().ServiceAccountName, proxy.Pod().AutomountServiceAccountToken = c.Name, new(true)

	web, websecure := cfg.podPorts()
	service := proxy.Port("web", web).ServiceOn(httpPort)
	proxy.Port("websecure", websecure).ServiceOn(httpsPort)
	service.Object.Spec.Type = cfg.ServiceType
	service.Object.Metadata.Annotations = cfg.ServiceAnnotations
	ping := proxy.Port("ping", 8080).HTTPProbe("/ping")
	proxy.Ready(ping).Live(ping)

	c.Note(fmt.Sprintf("Traefik serves Ingresses of the class %s. Point their hosts at the address in\n  kubectl get service -n %s %[1]s\nIf that stays pending, the cluster has no load balancer: use the node ports that it shows.",
		c.Name, c.Namespace))
	objects := []any{access(c, cfg), cl.newClass(r, asDefault), proxy, service}
	if cfg.Gateway {
		objects = append(objects, serveGatewayAPI(c, proxy))
		c.Note("It also serves the routes of the Gateway " + c.Namespace + "/" + c.Name + ", from all namespaces.")
	}
	return errors.Join(c.Apply(objects), c.Export("class", c.Name))
}

// podPorts returns the ports of the entry points for HTTP and HTTPS. [serveGatewayAPI] says why they differ.
func (cfg config) podPorts() (web, websecure int32) {
	if cfg.Gateway {
		return httpPort, httpsPort
	}
	return 8000, 8443
}

// serviceOf returns the instance's Service, as NAMESPACE/NAME.
func serviceOf(c *sdk.Context) string { return c.Namespace + "/" + kube.Name(c.Name) }

func command(c *sdk.Context, cfg config, metrics bool) []string {
	web, websecure := cfg.podPorts()
	words := []string{
		"traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--log.level=" + cfg.LogLevel, "--log.noColor=true",
		// Without asDefault, Ingresses would be served on every entry point, and so in clear on that of the probes.
		fmt.Sprint("--entryPoints.web.address=:", web), "--entryPoints.web.asDefault=true",
		fmt.Sprint("--entryPoints.websecure.address=:", websecure), "--entryPoints.websecure.asDefault=true", "--entryPoints.websecure.http.tls=true",
		"--entryPoints.ping.address=:8080", "--ping.entryPoint=ping",
		"--providers.kubernetesIngress.ingressEndpoint.publishedService=" + serviceOf(c),
		"--accessLog=" + strconv.FormatBool(cfg.AccessLog),
	}
	if cfg.RedirectToHTTPS {
		words = append(words, "--entryPoints.web.http.redirections.entryPoint.to=:443")
	}
	if cfg.Gateway {
		words = append(words, gatewayFlags(c)...)
	}
	if metrics {
		words = append(words, fmt.Sprint("--entryPoints.metrics.address=:", metricsPort), "--metrics.prometheus.entryPoint=metrics")
	}
	return words
}

func check(c *sdk.Context, cfg config) error {
	// The answer may be any Ingress's, or 404 if none matches. That there is one shows that the Service leads to Traefik.
	_, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Port: "web", Method: "HEAD"})
	if err != nil || !cfg.Gateway {
		return err
	}
	return checkGateway(c)
}
