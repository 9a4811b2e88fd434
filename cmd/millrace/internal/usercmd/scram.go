package usercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/security"
)

// Each mechanism is changed by a request of its own, because Kafka with KRaft refuses two changes to one user in one.

// credential is what a broker reveals of a user's password for one mechanism.
type credential struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// listCredentials returns, in order, the credentials of the given users or of all.
func listCredentials(ctx context.Context, c *client.Client, names ...string) ([]credential, error) {
	described, err := c.Admin.DescribeUserSCRAMs(ctx, slices.Compact(slices.Sorted(slices.Values(names)))...)
	if err != nil {
		return nil, fmt.Errorf("list users: %w", client.Refusal(err, ""))
	}
	var credentials []credential
	for _, user := range described.Sorted() {
		if errors.Is(user.Err, kerr.ResourceNotFound) {
			return nil, fmt.Errorf("there is no SCRAM user %q", user.User)
		} else if user.Err != nil {
			return nil, fmt.Errorf("user %q: %w", user.User, client.Refusal(user.Err, user.ErrMessage))
		}
		slices.SortFunc(user.CredInfos, func(a, b kadm.CredInfo) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
		for _, info := range user.CredInfos {
			credentials = append(credentials, credential{user.User, info.Mechanism.String(), info.Iterations})
		}
	}
	return credentials, nil
}

// userNames lists the users, for [client.Flags.Complete].
func userNames(ctx context.Context, c *client.Client) (names []string, err error) {
	credentials, err := listCredentials(ctx, c)
	for _, found := range credentials {
		names = append(names, found.User)
	}
	return slices.Compact(names), err
}

// setPassword creates or replaces a user's credentials.
func setPassword(ctx context.Context, c *client.Client, name, password string, mechanisms []security.SCRAM, iterations int32) error {
	for _, m := range ownLast(c, mechanisms) {
		upsert := kadm.UpsertSCRAM{User: name, Mechanism: kadm.ScramMechanism(m), Iterations: iterations, Password: password}
		if err := alterError(c.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{upsert})); err != nil {
			return fmt.Errorf("set the %s password of %q: %w", m, name, err)
		}
	}
	return nil
}

// deletePassword removes those of a user's credentials that exist, and returns their mechanisms. It fails if none does.
func deletePassword(ctx context.Context, c *client.Client, name string, mechanisms []security.SCRAM) (deleted []security.SCRAM, err error) {
	for _, m := range ownLast(c, mechanisms) {
		switch err := alterError(c.Admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: kadm.ScramMechanism(m)}}, nil)); {
		case err == nil:
			deleted = append(deleted, m)
		case !errors.Is(err, kerr.ResourceNotFound):
			return deleted, fmt.Errorf("delete the %s password of %q: %w", m, name, err)
		}
	}
	if len(deleted) == 0 {
		return nil, fmt.Errorf("%q has no such password", name)
	}
	return deleted, nil
}

// ownLast puts the mechanism of the client's own login last, because changing that credential ends the connection.
func ownLast(c *client.Client, mechanisms []security.SCRAM) []security.SCRAM {
	own := slices.IndexFunc(mechanisms, func(m security.SCRAM) bool { return c.LogsInWith(m.String()) })
	return slices.Concat(mechanisms[own+1:], mechanisms[:own+1])
}

func alterError(results kadm.AlteredUserSCRAMs, err error) error {
	for _, result := range results { // there is one
		return client.Refusal(result.Err, result.ErrMessage)
	}
	return client.Refusal(err, "")
}
