package metadatacmd

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadata"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

const maxPasswordBytes = 4096

func newSetUser() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set-user [server.properties] --name user",
		Short: "Create a SCRAM user, or reset its password, without a broker",
		Long: `Create a SCRAM user, or reset its password, without a broker. The password is read from standard input.

Use it for the first user, with which brokers or an administrator log in. A broker without ZooKeeper
must be stopped first.`,
		Example: "  millrace metadata set-user server.properties --name admin < password.txt",
	}
	user := cmd.Flags().String("name", "", "the name of the `user`")
	only := cmd.Flags().String("mechanism", "", "set only the credential of this `name`: SCRAM-SHA-256 or SCRAM-SHA-512")
	return withSettings(cmd, func(settings *config.Broker, log *slog.Logger) error {
		if *user == "" {
			return cli.Usagef("--name is required")
		}
		mechanisms := security.SCRAMs
		if *only != "" {
			mechanism, known := security.ParseSCRAM(strings.ToUpper(*only))
			if !known {
				return cli.Usagef("--mechanism %q: use SCRAM-SHA-256 or SCRAM-SHA-512", *only)
			}
			mechanisms = []security.SCRAM{mechanism}
		}
		password, err := readPassword(cmd)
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

func readPassword(cmd *cobra.Command) (password string, err error) {
	var typed []byte
	if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		fmt.Fprint(cmd.ErrOrStderr(), "Password: ")
		typed, err = term.ReadPassword(int(in.Fd()))
		fmt.Fprintln(cmd.ErrOrStderr())
	} else {
		typed, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxPasswordBytes+1))
	}
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	password = strings.TrimRight(config.DecodeText(typed), "\r\n")
	if password == "" || len(typed) > maxPasswordBytes || strings.ContainsAny(password, "\r\n\x00") {
		return "", errors.New("standard input must hold the password, as one line")
	}
	return password, nil
}
