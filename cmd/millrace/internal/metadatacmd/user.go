package metadatacmd

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/credential"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadata"
	"github.com/millrace-broker/millrace/internal/config"
)

func newSetUser() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set-user [server.properties] --name user",
		Short: "Create a SCRAM user, or reset its password, without a broker",
		Long: `Create a SCRAM user, or reset its password, without a broker. The password comes from a prompt,
standard input or --password-file.

Use it for the first user, with which brokers or an administrator log in. A broker without ZooKeeper
must be stopped first.`,
		Example: "  millrace metadata set-user server.properties --name admin < password.txt",
	}
	user := cmd.Flags().String("name", "", "the name of the `user`")
	chosen, readPassword := credential.Mechanisms(cmd), credential.Password(cmd)
	return withSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		if *user == "" {
			return cli.Usagef("--name is required")
		}
		mechanisms, err := chosen()
		if err != nil {
			return err
		}
		password, err := readPassword()
		if err != nil {
			return err
		}
		storeName, err := metadata.SetPassword(cmd.Context(), settings, *user, password, mechanisms, log)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Set the password of %q for %v in %s.\n", *user, mechanisms, storeName)
		}
		return err
	})
}
