package registries

import (
	"bufio"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/registry"
)

func newLogin(a *cli.App) *cobra.Command {
	var username string
	var fromStdin bool
	command := &cobra.Command{
		Use:   "login REGISTRY",
		Short: "Log in to a registry",
		Long: `Check a user name and a password or token with a registry, and store them where
Docker does: in its credential helper if there is one, else in its config.json.
After "docker login" there is no need for this.`,
		Example: `  kpkg login ghcr.io --username me

  # In a script
  echo "$TOKEN" | kpkg login ghcr.io --username me --password-stdin`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			host, err := registry.ParseHost(args[0])
			switch {
			case err != nil:
				return cli.UsageError{Cause: err}
			case !fromStdin && !terminal.IsTerminal(a.Stdin):
				return cli.Usagef("there is no terminal to ask for the password on: give it on standard input, with --password-stdin")
			case fromStdin && username == "":
				return cli.Usagef("--password-stdin needs --username")
			case username == "":
				a.Err.Print("User name: ")
				line, _ := bufio.NewReader(a.Stdin).ReadString('\n') // no answer is refused below
				username = strings.TrimSpace(line)
			}
			if username == "" || strings.Contains(username, ":") {
				return cli.Usagef("a user name can't be empty or hold a colon")
			}
			password, err := a.Password(command.Context(), fromStdin)
			if err != nil {
				return err
			}
			plainFile, err := a.Registry().Login(command.Context(), host, username, password)
			if err != nil {
				return err
			}
			if plainFile != "" {
				a.Err.Warn("the password is stored unencrypted in ", plainFile, "; set credsStore there to use a credential helper")
			}
			a.Out.Line("Logged in to ", host, " as ", username)
			return nil
		},
	}
	command.Flags().StringVarP(&username, "username", "u", "", "the user's `name`")
	command.Flags().BoolVar(&fromStdin, "password-stdin", false, "read the password or token from standard input")
	return command
}

func newLogout(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "logout REGISTRY",
		Short:   "Forget a registry's credentials",
		Long:    "Remove a registry's credentials from Docker's store. That logs Docker out too.",
		Example: "  kpkg logout ghcr.io",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			host, err := registry.ParseHost(args[0])
			if err != nil {
				return cli.UsageError{Cause: err}
			}
			removed, err := registry.Logout(command.Context(), host)
			if err != nil {
				return err
			}
			if removed {
				a.Out.Line("Logged out of ", host)
			} else {
				a.Out.Line("Not logged in to ", host)
			}
			return nil
		},
	}
}
