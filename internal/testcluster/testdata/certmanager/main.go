// The module of cert-manager has all its controllers, but not their main packages. This program is those four, and goes by its name.
// It only passes the chart's flags to upstream's code, and elects no leader. It is built within a copy of that module.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	controllerdefaults "github.com/cert-manager/cert-manager/internal/apis/config/controller/v1alpha1"
	"github.com/cert-manager/cert-manager/internal/webhook"
	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	"github.com/cert-manager/cert-manager/pkg/controller/configfile"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	"github.com/cert-manager/cert-manager/pkg/issuer/acme/http/solver"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
	"github.com/cert-manager/cert-manager/pkg/logs"
	"github.com/cert-manager/cert-manager/pkg/util"
	webhookoptions "github.com/cert-manager/cert-manager/pkg/webhook/options"
)

func main() {
	ctrl.SetLogger(klog.Background())
	ctx := logs.NewContext(ctrl.SetupSignalHandler(), logs.Log)
	run := map[string]func(context.Context) error{
		"controller": runController, "webhook": runWebhook, "cainjector": runInjector, "acmesolver": runSolver,
	}[filepath.Base(os.Args[0])]
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// parseFlags refuses any flag but those defined, and the two that have no effect here.
func parseFlags() {
	pflag.Int("v", 0, "")
	pflag.String("leader-election-namespace", "", "")
	pflag.Parse()
}

func runWebhook(ctx context.Context) error {
	config, err := webhookoptions.NewWebhookConfiguration()
	if err != nil {
		return err
	}
	webhookoptions.AddConfigFlags(pflag.CommandLine, config)
	pflag.Parse()
	server, err := webhook.NewCertManagerWebhookServer(logs.Log, *config)
	if err != nil {
		return err
	}
	return server.Run(ctx)
}

func runInjector(ctx context.Context) error {
	parseFlags()
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(kubescheme.AddToScheme, certmanagerv1.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(util.RestConfigWithUserAgent(ctrl.GetConfigOrDie(), "cainjector"), ctrl.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	err = cainjector.RegisterAllInjectors(ctx, manager, cainjector.SetupOptions{EnableCertificatesDataSource: true, EnabledReconcilersFor: map[string]bool{
		cainjector.MutatingWebhookConfigurationName: true, cainjector.ValidatingWebhookConfigurationName: true,
		cainjector.APIServiceName: true, cainjector.CustomResourceDefinitionName: true,
	}})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func runSolver(ctx context.Context) error {
	server := &solver.HTTP01Solver{}
	pflag.IntVar(&server.ListenPort, "listen-port", 0, "")
	pflag.StringVar(&server.Domain, "domain", "", "")
	pflag.StringVar(&server.Token, "token", "", "")
	pflag.StringVar(&server.Key, "key", "", "")
	pflag.Parse()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.Listen(logs.Log)
}

func controllerOptions() (options controller.ContextOptions, err error) {
	configPath := pflag.String("config", "", "")
	pflag.StringVar(&options.ClusterResourceNamespace, "cluster-resource-namespace", "", "")
	pflag.StringVar(&options.HTTP01SolverImage, "acme-http01-solver-image", "", "")
	pflag.IntVar(&options.MaxConcurrentChallenges, "max-concurrent-challenges", 1, "")
	parseFlags()
	text := []byte("apiVersion: controller.config.cert-manager.io/v1alpha1\nkind: ControllerConfiguration")
	if *configPath != "" {
		text, err = os.ReadFile(*configPath)
		if err != nil {
			return options, err
		}
	}
	file := configfile.New()
	if err := file.DecodeAndConfigure(text); err != nil {
		return options, err
	}
	config, http01 := file.Config, file.Config.ACMEHTTP01Config
	options.EnableGatewayAPI = config.GatewayAPIConfig.Enabled
	options.CopiedAnnotationPrefixes = config.CopiedAnnotationPrefixes
	options.CertificateRequestMinimumBackoffDuration = config.CertificateRequestMinimumBackoffDuration
	options.CertificateRequestMaximumBackoffDuration = config.CertificateRequestMaximumBackoffDuration
	options.DefaultIssuerKind, options.DefaultIssuerGroup = config.IngressShimConfig.DefaultIssuerKind, config.IngressShimConfig.DefaultIssuerGroup
	options.DNS01CheckRetryPeriod = config.ACMEDNS01Config.CheckRetryPeriod
	options.ACMEHTTP01SolverRunAsNonRoot = http01.SolverRunAsNonRoot
	options.HTTP01SolverResourceRequestCPU = resource.MustParse(http01.SolverResourceRequestCPU)
	options.HTTP01SolverResourceRequestMemory = resource.MustParse(http01.SolverResourceRequestMemory)
	options.HTTP01SolverResourceLimitsCPU = resource.MustParse(http01.SolverResourceLimitsCPU)
	options.HTTP01SolverResourceLimitsMemory = resource.MustParse(http01.SolverResourceLimitsMemory)
	return options, nil
}

func runController(ctx context.Context) error {
	const workers, livenessAddress = 5, ":9403"
	options, err := controllerOptions()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	factory, err := controller.NewContextFactory(ctx, options)
	if err != nil {
		return err
	}
	for name, construct := range controller.Known() {
		if !slices.Contains(controllerdefaults.DefaultEnabledControllers, name) {
			continue
		}
		made, err := construct(factory)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		group.Go(func() error { return made.Run(workers, ctx) })
	}
	shared, err := factory.Build()
	if err != nil {
		return err
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	if options.EnableGatewayAPI {
		shared.GWShared.Start(ctx.Done())
	}
	go http.ListenAndServe(livenessAddress, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return group.Wait()
}
