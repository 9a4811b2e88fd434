package brokerconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/password"
)

var errNoSecret = errors.New("password.encoder.secret is not set in the broker's file")

// vault encrypts and decrypts the passwords among stored settings.
type vault struct {
	scheme            password.Scheme
	secret, oldSecret string
}

func newVault(static *config.Broker) vault {
	return vault{
		scheme: password.Scheme{
			KeyFactory: config.PasswordEncoderKeyFactoryAlgorithm.Of(static),
			Cipher:     config.PasswordEncoderCipherAlgorithm.Of(static),
			KeyBits:    config.PasswordEncoderKeyLength.Of(static),
			Iterations: config.PasswordEncoderIterations.Of(static),
		},
		secret:    config.PasswordEncoderSecret.Of(static),
		oldSecret: config.PasswordEncoderOldSecret.Of(static),
	}
}

// seal returns a setting's value as it is stored.
func (v vault) seal(key, value string) (string, error) {
	switch {
	case !config.IsPassword(key):
		return value, nil
	case v.secret == "":
		return "", errNoSecret
	}
	return v.scheme.Encrypt(v.secret, value)
}

// open returns stored with its passwords in the clear. It reports and leaves out those that it cannot decrypt.
func (v vault) open(stored map[string]string) (settings map[string]string, problems []error) {
	settings = maps.Clone(stored)
	for _, key := range passwordKeys(stored) {
		err := errNoSecret
		if v.secret != "" {
			settings[key], err = password.Decrypt(v.secret, stored[key])
		}
		if err != nil {
			delete(settings, key)
			problems = append(problems, fmt.Errorf("%.200q cannot be decrypted: %w", key, err))
		}
	}
	return settings, problems
}

// rotate encrypts with the current secret whatever the old one opens.
func (v vault) rotate(stored map[string]string) error {
	result := errNothingToRotate
	for _, key := range passwordKeys(stored) {
		plain, err := password.Decrypt(v.oldSecret, stored[key])
		if err != nil {
			continue // an earlier start has dealt with it
		}
		if stored[key], result = v.seal(key, plain); result != nil {
			break
		}
	}
	return result
}

func passwordKeys(settings map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(key string) bool { return !config.IsPassword(key) })
}
