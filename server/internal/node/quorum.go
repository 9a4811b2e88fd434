package node

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
)

// leaderlessPatience outlasts an election among the voters.
const leaderlessPatience = 2500 * time.Millisecond

// takeSeat comes before the store is opened, so that the node's voter stops after its session has ended.
func (b *Broker) takeSeat(ctx context.Context) error {
	if !b.settings.OnQuorum() {
		return nil
	}
	seat, err := takeSeat(ctx, quorum.Options{Settings: b.settings.Quorum(), Logger: b.log, OnFailure: b.stop}, b.machine)
	if err == nil {
		b.seat.Store(&seat)
		b.undo = append(b.undo, seat.Close)
	}
	return err
}

func takeSeat(ctx context.Context, options quorum.Options, thisMachine func() (preflight.Machine, error)) (quorum.Seat, error) {
	if s := options.Settings; s.IsVoter {
		if options.Address = s.ListedAddress(); options.Address == "" {
			host := s.Advertised.Host
			if host == "" || net.ParseIP(host).IsUnspecified() {
				machine, err := thisMachine()
				if err != nil {
					return nil, err
				}
				host = machine.Name
			}
			options.Address = net.JoinHostPort(host, strconv.Itoa(s.Advertised.Port))
		}
	}
	return quorum.TakeSeat(ctx, options)
}

// quorumStatus is nil unless the broker has a seat.
func (b *Broker) quorumStatus() *quorum.Status {
	if seat := b.seat.Load(); seat != nil {
		return new((*seat).Status())
	}
	return nil
}

func (b *Broker) quorumHealth() *health.Quorum {
	if status := b.quorumStatus(); status != nil {
		return new(status.Health())
	}
	return nil
}

// whileQuorumWorks ends when the quorum has lost its majority, as it does for the last nodes of a cluster that is being stopped.
func (b *Broker) whileQuorumWorks() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	if b.quorumStatus() == nil {
		return ctx, cancel
	}
	go func() {
		defer cancel()
		for led := time.Now(); time.Since(led) < leaderlessPatience && sched.Sleep(ctx, leaderlessPatience/25) == nil; {
			if b.quorumStatus().Works() {
				led = time.Now()
			}
		}
	}()
	return ctx, cancel
}
