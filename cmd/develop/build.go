package develop

import (
	"cmp"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func newBuild(a *cli.App) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "build DIR",
		Short: "Build a package's source folder into a .kpkg file",
		Long: `Compile the program in a folder that has a kpkg.yaml, have it describe its
settings, and pack both into a file. This needs Go. The same source, Go and SDK
give the same digest.

A program in another language is built by its own tools. Name its WASI module in
kpkg.yaml, as in "program: app.wasm", and no Go is needed. Nor is it for a
kpkg.yaml that names a chart or manifests.`,
		Example: "  kpkg build ./mypkg -o mypkg.kpkg",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			artifact, err := a.Build(command.Context(), args[0])
			if err != nil {
				return err
			}
			file = cmp.Or(file, artifact.Name+"-"+artifact.FullVersion()+".kpkg")
			if err := artifact.WriteFile(file); err != nil {
				return err
			}
			a.Out.Line("Built ", artifact.Name, " ", artifact.FullVersion(), " as ", file, "\n", artifact.Digest)
			return nil
		},
	}
	command.Flags().StringVarP(&file, "output", "o", "", "the `file` to write (default: NAME-VERSION.kpkg)")
	return command
}

func newPublish(a *cli.App) *cobra.Command {
	var (
		keyFile string
		options repoindex.PublishOptions
	)
	command := &cobra.Command{
		Use:   "publish DIR|FILE oci://REPOSITORY",
		Short: "Push a package to a repository, and list it in the index",
		Long: `Push a package to REPOSITORY/NAME, building it first if it is a source folder.
With --key, sign it. Then add it to the repository's index.

A version that is already there is never replaced with other bytes.`,
		Example: "  kpkg publish ./mypkg oci://ghcr.io/team --key team.key",
		Args:    cli.Takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			// An empty --key, as from an unset variable, must not publish unsigned.
			if command.Flags().Changed("key") {
				key, err := a.PrivateKey(keyFile)
				if err != nil {
					return err
				}
				options.Key = &key
			}
			artifact, err := a.Artifact(command.Context(), args[0])
			if err != nil {
				return err
			}
			published, err := a.Packages().Publish(command.Context(), artifact, args[1], options)
			if err != nil {
				return err
			}
			verb := "Published "
			if published.Existed {
				verb = "Already published: "
			}
			a.Out.Line(verb, artifact.Name, " ", artifact.FullVersion(), " at ", published.Reference, "\n", published.Digest)
			return nil
		},
	}
	command.Flags().StringVar(&keyFile, "key", "", "`file` with the private key to sign with")
	command.Flags().BoolVar(&options.TakeOver, "take-over", false, "replace an index that the key didn't sign")
	return command
}
