package cli

import "github.com/spf13/pflag"

// addConnectionFlags defines kubectl's flags for overriding the kubeconfig. The rarer ones are hidden,
// to keep each command's help short. `kpkg test` has a --cluster of its own, which takes the place of this one.
func (f *GlobalFlags) addConnectionFlags(flags *pflag.FlagSet) {
	user, server := &f.Overrides.AuthInfo, &f.Overrides.ClusterInfo
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` to use")
	flags.StringVar(&f.Overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVarP(&f.Overrides.Context.Namespace, "namespace", "n", "", "namespace (default: the context's)")
	flags.StringVar(&user.Impersonate, "as", "", "`user` to impersonate")
	flags.StringArrayVar(&user.ImpersonateGroups, "as-group", nil, "`group` to impersonate; may be repeated")

	rare := pflag.NewFlagSet("", pflag.ContinueOnError)
	rare.StringVar(&user.ImpersonateUID, "as-uid", "", "UID to impersonate")
	rare.StringVar(&f.Overrides.Context.AuthInfo, "user", "", "kubeconfig user to use")
	rare.StringVar(&user.Token, "token", "", "bearer token for the API server")
	rare.StringVar(&user.ClientCertificate, "client-certificate", "", "client certificate `file`")
	rare.StringVar(&user.ClientKey, "client-key", "", "client key `file`")
	rare.StringVar(&f.Overrides.Context.Cluster, "cluster", "", "kubeconfig cluster to use")
	rare.StringVarP(&server.Server, "server", "s", "", "the API server's `URL`")
	rare.StringVar(&server.CertificateAuthority, "certificate-authority", "", "the API server's CA `file`")
	rare.StringVar(&server.TLSServerName, "tls-server-name", "", "`name` to expect in the API server's certificate")
	rare.BoolVar(&server.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "don't verify the API server's certificate")
	rare.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(rare)
}
