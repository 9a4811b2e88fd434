package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// Secrets come from a prompt, standard input or a file, so that none need be an argument. No error quotes one.

const (
	maxPasswordBytes = 4096
	maxValueBytes    = 1<<15 - 1 // the longest string in Kafka's protocol
)

// AddPasswordFlag gives cmd --password-file, and returns the function that reads the password.
func AddPasswordFlag(cmd *cobra.Command) func() (string, error) {
	path := cmd.Flags().String("password-file", "", "read the password from this `file`, not from standard input")
	return func() (password string, err error) {
		source := "standard input"
		switch in := cmd.InOrStdin(); {
		case cmd.Flags().Changed("password-file"):
			source = *path
			password, err = ReadSecretFile(*path)
		case IsTerminal(in):
			password, err = promptPassword(in.(*os.File), cmd.ErrOrStderr())
		default:
			password, err = readSecret(in)
		}
		if err != nil {
			return "", fmt.Errorf("read the password: %w", err)
		}
		if password == "" || len(password) > maxPasswordBytes || strings.ContainsAny(password, "\r\n\x00") {
			return "", fmt.Errorf("%s must hold the password, as one line", source)
		}
		return password, nil
	}
}

func promptPassword(terminal *os.File, stderr io.Writer) (string, error) {
	var typed [2]string
	for i, question := range []string{"New password: ", "Again: "} {
		fmt.Fprint(stderr, question)
		answer, err := term.ReadPassword(int(terminal.Fd()))
		fmt.Fprintln(stderr)
		if err != nil {
			return "", err
		}
		typed[i] = config.DecodeText(answer)
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two differ")
	}
	return typed[0], nil
}

// ReadSecretFile returns a file's text without the line ends that an editor puts after it.
func ReadSecretFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	text, err := readSecret(file)
	return text, errors.Join(err, file.Close())
}

func readSecret(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxValueBytes+1))
	if len(data) > maxValueBytes {
		return "", fmt.Errorf("it is longer than %d bytes", maxValueBytes)
	}
	return strings.TrimRight(config.DecodeText(data), "\r\n"), err
}

// AddMechanismFlag gives cmd --mechanism, and returns the function that says which are meant: that one, or both.
func AddMechanismFlag(cmd *cobra.Command) func() ([]security.SCRAM, error) {
	only := cmd.Flags().String("mechanism", "", "only the credential of this `name`: SCRAM-SHA-256 or SCRAM-SHA-512")
	Suggest(cmd, "mechanism", "SCRAM-SHA-256", "SCRAM-SHA-512")
	return func() ([]security.SCRAM, error) {
		if !cmd.Flags().Changed("mechanism") {
			return security.SCRAMs, nil
		}
		mechanism, known := security.ParseSCRAM(strings.ToUpper(*only))
		if !known {
			return nil, Usagef("--mechanism %q: use SCRAM-SHA-256 or SCRAM-SHA-512", *only)
		}
		return []security.SCRAM{mechanism}, nil
	}
}
