package node

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
)

// Node is a [Broker] or a [Voter].
type Node interface {
	Addr() string
	ListenerAddr(name string) string
	HTTPAddr() string
	Done() <-chan struct{}
	Err() error
	Close() error
}

// StartByRole is [Start] for settings that may make the node only a voter.
func StartByRole(ctx context.Context, options Options) (Node, error) {
	static, err := options.load()
	switch {
	case err != nil:
		return nil, err
	case static.IsBroker():
		return startLoaded(ctx, options, static)
	}
	return startVoter(ctx, options, static)
}

// load reads the settings, and sees to it that there is a logger.
func (o *Options) load() (*config.Broker, error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	static, warnings, err := config.Load(o.Sources)
	for _, warning := range warnings {
		o.Logger.Warn(warning)
	}
	return static, err
}
