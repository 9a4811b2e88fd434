package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/observe/metrics"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// Voter is a running node whose only role is controller: it votes in the quorum, and serves no clients.
type Voter struct {
	settings *config.Broker
	seat     quorum.Seat
	web      *web.Server // nil without an HTTP listener

	stop context.CancelCauseFunc
	done chan struct{}
	err  error // set before done is closed
}

func startVoter(ctx context.Context, options Options, settings *config.Broker) (_ *Voter, err error) {
	if err := preflight.CheckDefaultLogDir(settings); err != nil {
		return nil, err
	}
	v, log := &Voter{settings: settings, done: make(chan struct{})}, options.Logger
	stopping, stop := context.WithCancelCause(context.Background())
	v.stop = stop
	machine := func() (preflight.Machine, error) { return preflight.ThisMachine(ctx) }
	if v.seat, err = takeSeat(ctx, quorum.Options{Settings: settings.Quorum(), Logger: log, OnFailure: stop}, machine); err != nil {
		return nil, err
	}
	if err := v.listenHTTP(options.DefaultHTTP, log); err != nil {
		return nil, errors.Join(err, v.seat.Close())
	}
	log.Info("voter started", "id", settings.Quorum().Node)
	go func() {
		defer close(v.done)
		<-stopping.Done()
		if cause := context.Cause(stopping); !errors.Is(cause, errClosed) {
			v.err = cause
		}
		v.err = errors.Join(v.err, v.seat.Close())
		if v.web != nil {
			v.web.Close()
		}
		log.Info("voter stopped")
	}()
	return v, nil
}

func (v *Voter) listenHTTP(byDefault bool, log *slog.Logger) error {
	listeners, err := security.NewListeners(v.settings.Security())
	if err != nil {
		return err
	}
	var policy func() *web.Policy
	if config.AuthorizerClassName.Of(v.settings) != "" {
		policy = func() *web.Policy { return nil } // A voter checks no logins, so nobody gets its profiles.
	}
	v.web, err = listenHTTP(v.settings, byDefault, log, web.Routes{
		Status:    v.health,
		Metrics:   metrics.VoterHandler(v.seat.Status),
		Profiling: config.HTTPProfiling.Of(v.settings),
		Access:    web.NewAccess(func() []string { return config.ConsoleHosts.Of(v.settings) }, policy, log),
		Console: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "this node is only a voter; the brokers have the console", http.StatusNotFound)
		}),
	})
	if v.web != nil && config.HTTPSSLEnable.Of(v.settings) {
		v.web.UseTLS(func() *tls.Config { return listeners.Get(config.HTTPSListener).TLS })
	}
	return err
}

func (v *Voter) health(bool) web.Status {
	reason := notVoting(v.seat.Status())
	return web.Status{State: "voter", Ready: reason == "", Reason: reason}
}

// notVoting returns why a node that is meant to vote does not, or "".
func notVoting(status quorum.Status) string {
	if own := status.Own; own != nil && !own.State.Votes() {
		return fmt.Sprintf("the node's voter is %s", own.State)
	}
	return ""
}

// Addr is empty, as a voter has no listener for clients.
func (*Voter) Addr() string { return "" }

// ListenerAddr is empty too.
func (*Voter) ListenerAddr(string) string { return "" }

// HTTPAddr is as for a [Broker].
func (v *Voter) HTTPAddr() string { return addrOf(v.web) }

// Done is as for a [Broker].
func (v *Voter) Done() <-chan struct{} { return v.done }

// Err is as for a [Broker].
func (v *Voter) Err() error {
	select {
	case <-v.done:
		return v.err
	default:
		return nil
	}
}

// Close is as for a [Broker].
func (v *Voter) Close() error {
	v.stop(errClosed)
	<-v.done
	return v.err
}
