package metadata

import (
	"context"
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// SetPassword gives a user a credential for each of mechanisms, and keeps the user's other
// settings. It returns the name of the store. With ZooKeeper, brokers may run meanwhile.
func SetPassword(ctx context.Context, settings *config.Broker, user, password string, mechanisms []security.SCRAM, log *slog.Logger) (storeName string, err error) {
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
