package operate

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/operate"
)

// maxOtherPorts bounds the list of what else could be opened.
const maxOtherPorts = 5

func newOpen(a *cli.App) *cobra.Command {
	var service, portName, pod string
	var localPort uint16
	command := &cobra.Command{
		Use:   "open NAME",
		Short: "Forward a local port to an instance, and print the address",
		Long: `Forward a port of 127.0.0.1 to an instance's main Service, and print the address.
It goes on until Ctrl-C, and moves to the new pod when one is replaced.

The local port is the Service's own if that is free, with 8080 for 80.`,
		Example: `  kpkg open grafana
  kpkg open rabbitmq --port amqp --local-port 15673`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := a.UntilOutputFails(command.Context())
			_, app, err := a.FindRunning(ctx, args[0])
			if err != nil {
				return err
			}
			port, others, err := app.ChoosePort(ctx, service, portName)
			if err != nil {
				return err
			}
			forwarder, err := app.NewForwarder(ctx, port, pod)
			if err != nil {
				return err
			}
			var listener net.Listener
			if command.Flags().Changed("local-port") {
				listener, err = operate.Listen(localPort)
			} else {
				listener, err = operate.ListenNear(port.Port)
			}
			if err != nil {
				return fmt.Errorf("%w\nChoose another port with --local-port, or 0 for any that is free", err)
			}
			for _, other := range others[:min(len(others), maxOtherPorts)] {
				a.Err.Line(terminal.Dim(fmt.Sprintf("For %s, add %s", other, flagsFor(other, port))))
			}
			a.Err.Line("Forwarding to ", port, " until Ctrl-C")
			a.Out.Line(port.AddressAt(operate.Loopback, listener.Addr().(*net.TCPAddr).Port))
			if err := forwarder.Serve(ctx, listener); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&service, "service", "", "`name` of the Service")
	flags.StringVar(&portName, "port", "", "`name` or number of the Service's port")
	flags.Uint16Var(&localPort, "local-port", 0, "`number` of the port to listen on; 0 is any")
	flags.StringVar(&pod, "pod", "", "`name` of a pod or workload to use, ready or not")
	return command
}

// flagsFor returns what chooses a port in the place of the one that was chosen.
func flagsFor(other, chosen operate.Port) string {
	if other.Service != chosen.Service && other.Port == chosen.Port {
		return "--service " + other.Service.Name
	}
	if other.Service != chosen.Service {
		return fmt.Sprintf("--service %s --port %d", other.Service.Name, other.Port)
	}
	return fmt.Sprintf("--port %d", other.Port)
}
