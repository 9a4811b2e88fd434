package password

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

var errNoSecret = errors.New("password.encoder.secret is not set in the broker's file")

// Vault encrypts and decrypts the passwords among stored settings.
type Vault struct {
	scheme            Scheme
	secret, oldSecret string
}

// NewVault returns the Vault that a broker's static settings describe.
func NewVault(settings config.PasswordEncoder) Vault {
	return Vault{
		scheme: Scheme{
			KeyFactory: settings.KeyFactory,
			Cipher:     settings.Cipher,
			KeyBits:    settings.KeyBits,
			Iterations: settings.Iterations,
		},
		secret:    settings.Secret,
		oldSecret: settings.OldSecret,
	}
}

// Seal returns a setting's value as it is stored.
func (v Vault) Seal(key, value string) (string, error) {
	switch {
	case !config.IsPassword(key):
		return value, nil
	case v.secret == "":
		return "", errNoSecret
	}
	return v.scheme.Encrypt(v.secret, value)
}

// Open returns stored with its passwords in the clear. It reports and leaves out those that it cannot decrypt.
func (v Vault) Open(stored map[string]string) (settings map[string]string, problems []error) {
	settings = maps.Clone(stored)
	for _, key := range passwordKeys(stored) {
		err := errNoSecret
		if v.secret != "" {
			settings[key], err = Decrypt(v.secret, stored[key])
		}
		if err != nil {
			delete(settings, key)
			problems = append(problems, fmt.Errorf("%.200q cannot be decrypted: %w", key, err))
		}
	}
	return settings, problems
}

// Overlay returns base's static settings under those that the store holds for a broker and for the cluster.
// Each stored setting that cannot be used is reported and left out.
func (v Vault) Overlay(
	ctx context.Context, s store.Store, base *config.Broker, broker znode.Entity,
) (_ *config.Broker, leftOut []error, _ error) {
	own, ownErr := znode.Config(ctx, s, broker)
	cluster, clusterErr := znode.Config(ctx, s, znode.DefaultEntity(znode.BrokerKind))
	inherited, inheritedErr := znode.InheritedDefaults(ctx, s)
	if err := errors.Join(ownErr, clusterErr, inheritedErr); err != nil {
		return nil, nil, fmt.Errorf("read the dynamic settings: %w", err)
	}
	own, sealed := v.Open(own)
	base, passedOver := base.Inheriting(inherited)
	next, unusable := base.WithStored(own, cluster)
	return next, slices.Concat(sealed, passedOver, unusable), nil
}

// errNothingToRotate ends an update that would write what is there.
var errNothingToRotate = errors.New("no password was encrypted with the old secret")

// Rotate brings a broker's stored passwords from the old secret to the current one, and reports whether there were any.
func (v Vault) Rotate(ctx context.Context, s store.Store, broker znode.Entity) (rotated bool, err error) {
	if v.oldSecret == "" {
		return false, nil
	}
	switch err := znode.UpdateConfig(ctx, s, broker, v.rotate); {
	case errors.Is(err, errNothingToRotate):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("encrypt the stored passwords anew: %w", err)
	}
	return true, nil
}

// rotate encrypts with the current secret whatever the old one opens.
func (v Vault) rotate(stored map[string]string) error {
	result := errNothingToRotate
	for _, key := range passwordKeys(stored) {
		plain, err := Decrypt(v.oldSecret, stored[key])
		if err != nil {
			continue // an earlier start has dealt with it
		}
		stored[key], result = v.Seal(key, plain)
		if result != nil {
			break
		}
	}
	return result
}

func passwordKeys(settings map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(key string) bool { return !config.IsPassword(key) })
}
