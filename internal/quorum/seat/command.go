package seat

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/etcd"
)

// Visitor is a command's view of the quorum. It uses a node's settings, and not that node's directory.
type Visitor struct {
	*quorum.Dialer
	settings config.Quorum
	log      *slog.Logger
}

// Visit reads the secret or the TLS stores.
func Visit(settings *config.Broker, log *slog.Logger) (Visitor, error) {
	if !settings.OnQuorum() {
		return Visitor{}, errors.New("these settings have no process.roles, so they name no quorum; give those of one of its nodes")
	}
	dialer, err := quorum.NewDialer(settings.Quorum(), log)
	return Visitor{dialer, settings.Quorum(), log}, err
}

// Look asks the voters how they are.
func (v Visitor) Look(ctx context.Context) quorum.Survey {
	return v.Survey(ctx, quorum.Addresses(v.settings.Voters))
}

// Connect opens a session with those of the voters that were seen to vote, of which there must be one.
func (v Visitor) Connect(ctx context.Context, seen quorum.Survey) (store.Store, error) {
	seen = slices.DeleteFunc(slices.Clone(seen), func(s quorum.Sighting) bool { return !s.Report.State.Votes() })
	var turn atomic.Int64
	session, err := etcd.Connect(ctx, etcd.Options{
		SessionTimeout: v.settings.SessionTimeout, Logger: v.log,
		Dial: func(ctx context.Context) (net.Conn, error) {
			return v.Dial(ctx, seen[turn.Add(1)%int64(len(seen))].Address, quorum.ForStore)
		},
	})
	if err != nil {
		return nil, err
	}
	return session, nil
}
