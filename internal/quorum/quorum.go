// Package quorum is how the nodes of a cluster without ZooKeeper find, admit and report to each other.
//
// All of it uses a voter's controller listener. A connection is secured by a [Guard], opens with a greeting that
// says what it is for, and then carries etcd's client protocol, one [Call], or a presence: a connection that each node
// keeps to each voter, on which it is told that voter's [Report].
//
// The consensus is etcd's, which package voter embeds. This package links none of it, so that package server need not.
package quorum

import (
	"context"
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
)

// Seat is a running node's place in the quorum: its contacts with the voters and, if it is one, its own voter.
type Seat interface {
	// Connect opens the broker's session, once the quorum has formed. It waits for that until ctx ends.
	Connect(ctx context.Context) (store.Store, error)
	Status() Status
	// Close stops the voter, so it comes after the session's end.
	Close() error
}

// Options are for taking a [Seat].
type Options struct {
	Settings config.Quorum
	// Address is where the others reach this node, if it is a voter.
	Address string
	Logger  *slog.Logger
	// OnFailure hears why the voter cannot go on. The process must then end, as etcd keeps what it holds. It must not block.
	OnFailure func(error)
}

// SeatTaker is what package seat offers, and the command hands to a broker.
type SeatTaker func(context.Context, Options) (Seat, error)

type takerKey struct{}

// WithSeatTaker lets a broker that is started under the returned context join a quorum.
func WithSeatTaker(ctx context.Context, take SeatTaker) context.Context {
	return context.WithValue(ctx, takerKey{}, take)
}

// TakeSeat uses what [WithSeatTaker] was given.
func TakeSeat(ctx context.Context, options Options) (Seat, error) {
	take, ok := ctx.Value(takerKey{}).(SeatTaker)
	if !ok {
		return nil, errors.New("process.roles is set, but only `millrace serve` has the quorum; " +
			"an embedded broker stands alone, or uses zookeeper.connect")
	}
	return take(ctx, options)
}
