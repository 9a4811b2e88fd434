package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

const (
	// GreetingTime bounds the making of a connection, up to its welcome.
	GreetingTime = 3 * time.Second
	// CallTime bounds a call.
	CallTime = 10 * time.Second
)

// ErrOtherQuorum reports a voter that has been founded apart from the quorum that this node knows.
var ErrOtherQuorum = errors.New("it belongs to another quorum")

// ErrReplaced reports a voter whose quorum was recovered from this node's. If both went on, there would be two clusters.
var ErrReplaced = errors.New("its quorum, made by `millrace quorum recover`, has replaced this node's")

// Dialer makes connections to the voters of one quorum. It is safe for concurrent use.
type Dialer struct {
	Guard  *Guard
	quorum atomic.Pointer[string]
}

// NewDialer reads the secret or the TLS stores. log may be nil.
func NewDialer(settings config.Quorum, log *slog.Logger) (*Dialer, error) {
	guard, err := newGuard(settings, cmp.Or(log, slog.New(slog.DiscardHandler)))
	return &Dialer{Guard: guard}, err
}

// Quorum returns the id of the quorum that the dialer keeps to, or "" if it has met none.
func (d *Dialer) Quorum() string {
	if id := d.quorum.Load(); id != nil {
		return *id
	}
	return ""
}

// KeepTo reports whether id is that of the dialer's quorum. It makes it so if there is none yet.
// A broker that slid into another quorum would take that one's metadata for its own.
func (d *Dialer) KeepTo(id string) bool {
	d.quorum.CompareAndSwap(nil, &id)
	return d.Quorum() == id
}

// checkKin is nil unless both the dialer and a voter have a quorum, and not the same.
func (d *Dialer) checkKin(voter Lineage) error {
	switch own := d.Quorum(); {
	case own == "" || voter.Quorum == "" || own == voter.Quorum:
		return nil
	case slices.Contains(voter.Replaced, own):
		return ErrReplaced
	}
	return ErrOtherQuorum
}

// Dial returns a connection that has been welcomed.
func (d *Dialer) Dial(ctx context.Context, address string, purpose Purpose) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, GreetingTime)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() }) // also on a failure, through cancel
	conn, err := d.open(ctx, raw, address, purpose)
	if ctx.Err() != nil || err == nil && !keep() {
		err = fmt.Errorf("it has not answered: %w", ctx.Err())
	}
	if err != nil {
		return nil, fmt.Errorf("the voter at %s: %w", address, err)
	}
	return Abrupt{conn, raw}, nil
}

func (d *Dialer) open(ctx context.Context, raw net.Conn, address string, purpose Purpose) (net.Conn, error) {
	const advice = "; all nodes need the same security on the controller listener"
	host, _, _ := net.SplitHostPort(address) // It has been dialled.
	conn, err := d.Guard.Credentials().secure(ctx, raw, host)
	if err == nil {
		err = greet(conn, purpose)
	}
	var welcome Welcome
	if err == nil {
		welcome, err = Receive[Welcome](conn)
	}
	switch estranged := d.checkKin(welcome.Lineage); {
	case errors.Is(err, ErrKafka):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w%s", err, advice)
	case estranged != nil:
		return nil, estranged
	case welcome.Refusal != "":
		return nil, &RefusalError{Reason: welcome.Refusal}
	case purpose == ForStore && !d.KeepTo(welcome.Quorum):
		return nil, ErrOtherQuorum
	}
	return conn, nil
}

// Abrupt closes without TLS's farewell, for which a peer that has hung could keep us waiting.
type Abrupt struct {
	net.Conn
	Raw net.Conn
}

// Close implements [net.Conn].
func (c Abrupt) Close() error { return c.Raw.Close() }

// Call asks one voter. If that refuses, the error is a [*RefusalError].
func (d *Dialer) Call(ctx context.Context, address string, call Call) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTime)
	defer cancel()
	conn, err := d.Dial(ctx, address, ForCall)
	if err != nil {
		return Answer{}, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var answer Answer
	if err = Send(conn, call); err == nil {
		answer, err = Receive[Answer](conn)
	}
	switch {
	case err != nil:
		return Answer{}, fmt.Errorf("the voter at %s: %w", address, err)
	case answer.Refusal != nil:
		return answer, answer.Refusal
	}
	return answer, nil
}
