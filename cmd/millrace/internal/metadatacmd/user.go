package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func newSetUser() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set-user [server.properties] --name user",
		Short: "Create a SCRAM user, or reset its password, without a broker",
		Long: `Create a SCRAM user, or reset its password, without a broker. The password comes from a prompt,
standard input or --password-file.

Use it for the first user, with which brokers or an administrator log in. A broker that stands alone
must be stopped first.`,
		Example: "  millrace metadata set-user server.properties --name admin < password.txt",
	}
	user := cmd.Flags().String("name", "", "the name of the `user`")
	chosen, readPassword := cli.AddMechanismFlag(cmd), cli.AddPasswordFlag(cmd)
	return cli.WithBrokerSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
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
		storeName, err := setPassword(cmd.Context(), settings, *user, password, mechanisms, log)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Set the password of %q for %v in %s.\n", *user, mechanisms, storeName)
		}
		return err
	})
}

// setPassword gives a user a credential for each of mechanisms, and keeps the user's other
// settings. It returns the name of the store. In a cluster, brokers may run meanwhile.
func setPassword(
	ctx context.Context, settings *config.Broker, user, password string, mechanisms []security.SCRAM, log *slog.Logger,
) (storeName string, err error) {
	target, err := openStoreToWrite(ctx, settings, log)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	return target.name, znode.UpdateConfig(ctx, target, znode.UserEntity(user), func(stored map[string]string) error {
		for _, mechanism := range mechanisms {
			credential, err := mechanism.FromPassword(password, security.MinIterations)
			if err != nil {
				return err
			}
			stored[mechanism.String()] = credential.Encode()
		}
		return nil
	})
}
