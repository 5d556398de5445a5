package operate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/credentials"
	"kpkg.dev/kpkg/installer/operate"
)

func newCredentials(a *cli.App) *cobra.Command {
	var secret string
	var output format.Output
	command := &cobra.Command{
		Use:   "credentials NAME [KEY]",
		Short: "Print the login that an instance has made",
		Long: `Print the user names and passwords that a package or chart has made, unmasked,
and the address at which they work.

With a KEY it prints that value alone: username, password or address for the
main login, or any key of the instance's own Secrets.`,
		Example: `  kpkg credentials grafana
  PGPASSWORD=$(kpkg credentials postgresql password)

  # The login that postgresql has made for shop
  kpkg credentials postgresql url --secret binding.postgresql.shop`,
		Args: cli.Takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			_, app, err := a.FindRunning(ctx, args[0])
			if err != nil {
				return err
			}
			found, err := credentials.Find(ctx, app, secret)
			switch {
			case err != nil:
				return err
			case len(args) == 2:
				return printValue(a.Out, output, found, args[1])
			case len(found.Logins) == 0:
				return found.NoLoginError()
			case output != "":
				return format.Emit(a.Out, output, found)
			}
			showCredentials(a.Out, app, found)
			return nil
		},
	}
	command.Flags().StringVar(&secret, "secret", "", "look only in the Secret of this `name`")
	output.AddTo(command)
	return command
}

// printValue gives a pipe the very bytes, with a newline after a single line of text.
func printValue(out *terminal.Screen, output format.Output, found *credentials.Credentials, key string) error {
	value, err := found.Value(key)
	switch {
	case err != nil:
		return err
	case output != "":
		return format.Emit(out, output, value)
	case out.IsTerminal():
		out.Line(strings.TrimSuffix(value, "\n"))
	case utf8.ValidString(value) && !strings.ContainsAny(value, "\n\x00"):
		out.Data([]byte(value + "\n"))
	default:
		out.Data([]byte(value))
	}
	return nil
}

func showCredentials(out *terminal.Screen, app *operate.App, found *credentials.Credentials) {
	for i, login := range found.Logins {
		var rows [][]string
		if login.Username != "" {
			rows = append(rows, []string{cmp.Or(login.UsernameKey, credentials.Username), login.Username})
		}
		rows = append(rows, []string{login.Key, login.Password})
		if !slices.ContainsFunc(found.Logins[:i], func(earlier credentials.Login) bool { return earlier.Secret == login.Secret }) {
			for _, key := range slices.Sorted(maps.Keys(login.Details)) {
				rows = append(rows, []string{key, login.Details[key]})
			}
		}
		if i > 0 {
			out.Line()
		}
		out.Line(terminal.Bold("Secret/" + login.Secret + ":"))
		// A table would fold the spaces in a password, and wrap it.
		width := terminal.ColumnWidths(rows)[0]
		for _, row := range rows {
			out.Line("  ", terminal.Padded(row[0], width+2), strings.TrimRight(row[1], "\r\n"))
		}
	}
	if len(found.Addresses) > 0 {
		out.Line("\n", terminal.Bold("Address:"), "\n  ", strings.Join(found.Addresses, "\n  "))
	}
	if found.Internal {
		out.Line("  That is inside the cluster. From here: ", app.Command("open"))
	}
}
