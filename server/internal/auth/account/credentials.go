package account

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// CredentialChange sets or deletes a user's credential for one mechanism.
type CredentialChange struct {
	Mechanism            security.SCRAM
	Delete               bool
	Iterations           int
	Salt, SaltedPassword []byte
}

func checkChanges(user string, changes []CredentialChange) error {
	if user == "" || user == "." || user == ".." { // none of which can name a node
		return errcode.New(kerr.UnacceptableCredential, "%q cannot be a user's name", user)
	}
	for i, change := range changes {
		switch {
		case !slices.Contains(security.SCRAMs, change.Mechanism):
			return errcode.New(kerr.UnsupportedSaslMechanism, "%d is no SCRAM mechanism", int8(change.Mechanism))
		case !change.Delete && (change.Iterations < security.MinIterations || change.Iterations > security.MaxIterations):
			return errcode.New(kerr.UnacceptableCredential, "use %d to %d iterations", security.MinIterations, security.MaxIterations)
		case !change.Delete && (len(change.Salt) == 0 || len(change.SaltedPassword) == 0):
			return errcode.New(kerr.UnacceptableCredential, "the salt or the salted password is empty")
		case slices.ContainsFunc(changes[:i], func(c CredentialChange) bool { return c.Mechanism == change.Mechanism }):
			return errcode.New(kerr.DuplicateResource, "the request changes the %s credential twice", change.Mechanism)
		}
	}
	return nil
}

// Alter makes all of one user's changes or none, and keeps the quotas that share the node. The log names by as the author.
func (u *Users) Alter(ctx context.Context, user string, changes []CredentialChange, by string) error {
	if err := checkChanges(user, changes); err != nil {
		return err
	}
	entity := znode.UserEntity(user)
	err := znode.UpdateConfig(ctx, u.store, entity, func(settings map[string]string) error {
		for _, change := range changes {
			key := change.Mechanism.String()
			switch {
			case !change.Delete:
				settings[key] = change.Mechanism.FromSaltedPassword(change.Salt, change.SaltedPassword, change.Iterations).Encode()
			case settings[key] == "":
				return errcode.New(kerr.ResourceNotFound, "user %q has no %s credential to delete", user, key)
			default:
				delete(settings, key)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	u.log.Info("changed a user's SCRAM credentials", "user", errcode.Clip(user), "by", errcode.Clip(by))
	return u.Refresh(ctx, entity)
}

// Description is what may be told of a user's credentials, or why nothing can.
type Description struct {
	User        string
	Credentials []CredentialInfo
	Err         error
}

// CredentialInfo is a credential without its secrets.
type CredentialInfo struct {
	Mechanism  security.SCRAM
	Iterations int
}

// Describe reads the store, so that every broker tells of a change as soon as it is made.
func (u *Users) Describe(ctx context.Context, user string) Description {
	if user == "" {
		return Description{Err: errcode.New(kerr.ResourceNotFound, "the user's name is empty")}
	}
	settings, err := znode.Config(ctx, u.store, znode.UserEntity(user))
	if err != nil {
		return Description{User: user, Err: err}
	}
	d := describe(user, settings)
	if d.Err == nil && len(d.Credentials) == 0 {
		d.Err = errcode.New(kerr.ResourceNotFound, "user %q has no SCRAM credential", user)
	}
	return d
}

// DescribeAll describes the users who have credentials, by name.
func (u *Users) DescribeAll(ctx context.Context) (all []Description, err error) {
	configs, _, err := znode.AllConfigs(ctx, u.store, znode.UserKind) // start-up has logged the malformed ones
	for user, settings := range configs {
		if d := describe(znode.UnescapeName(user.Name), settings); len(d.Credentials) > 0 || d.Err != nil {
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b Description) int { return cmp.Compare(a.User, b.User) })
	return all, err
}

func describe(user string, settings map[string]string) Description {
	d := Description{User: user}
	for _, mechanism := range security.SCRAMs {
		if text, stored := settings[mechanism.String()]; stored {
			credential, err := security.DecodeCredential(text)
			if err != nil {
				return Description{User: user, Err: err}
			}
			d.Credentials = append(d.Credentials, CredentialInfo{mechanism, credential.Iterations})
		}
	}
	return d
}
