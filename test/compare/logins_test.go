//go:build integration && linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

var loginGoals = []goal{
	{figure{name: "CPU µs/login", of: cpuPerRequest.of}, 2},
	{figure{name: "logins/s", moreIsBetter: true, of: requestRate.of}, 0},
}

// BenchmarkLogins has clients connect, log in and hang up, with a token or a ticket that they already hold.
func BenchmarkLogins(b *testing.B) {
	bench, results := &bench{b: b}, new(table)
	defer results.salvage(b)
	logins := []harness.Login{
		passwordLogin("PLAIN"), passwordLogin("SCRAM-SHA-256"), passwordLogin("SCRAM-SHA-512"),
		harness.StartProvider(b).Login(), harness.StartRealm(b).Login(),
	}
	var doors []door
	for _, s := range brokerSides() {
		c := bench.prepare(s, 1)
		addr := c.brokers[0].Offer("LOGINS", logins...)
		defer c.start().discard()
		c.createSCRAMUser()
		doors = append(doors, door{cluster: c, addr: addr})
	}
	for _, login := range logins {
		if !chosen(login.Mechanism) {
			continue
		}
		var turns []func() round
		for _, d := range doors {
			mechanism := clientOf(b, login)
			harness.Eventually(b, fmt.Sprint(d.side, " to know the user"), func() error { return d.logIn(mechanism) })
			warm(d.side, func() spent { return d.logInRepeatedly(mechanism, false).spent })
			turns = append(turns, func() round { return d.logInRepeatedly(mechanism, *profiles != "" && d.side == millrace) })
		}
		for range *rounds {
			for i, take := range turns {
				r := take()
				for _, g := range loginGoals {
					results.addRound(login.Mechanism, g, doors[i].side, r)
				}
			}
		}
	}
	results.publish(b, "logins", keepsResults())
}

func passwordLogin(mechanism string) harness.Login {
	module := harness.JAASModule(mechanism, harness.PlainUser, harness.UserPassword)
	return harness.Login{
		Mechanism: mechanism,
		Listener:  harness.Settings{"sasl.jaas.config": fmt.Sprintf("%s user_%s=%q;", module, harness.PlainUser, harness.UserPassword)},
		Client:    harness.Settings{"sasl.jaas.config": module + ";"},
	}
}

func clientOf(b *testing.B, login harness.Login) sasl.Mechanism {
	b.Helper()
	if hash, isSCRAM := security.ParseSCRAM(login.Mechanism); isSCRAM {
		return newThriftySCRAM(hash)
	}
	return login.ForFranz(b)
}

func (c *cluster) createSCRAMUser() {
	admin := kadm.NewClient(c.brokers[0].Client())
	defer admin.Close()
	for _, hash := range security.SCRAMs { // A request may name a user only once.
		altered, err := admin.AlterUserSCRAMs(c.b.Context(), nil, []kadm.UpsertSCRAM{{
			User: harness.PlainUser, Password: harness.UserPassword, Mechanism: kadm.ScramMechanism(hash), Iterations: security.MinIterations,
		}})
		harness.Check(c.b, errors.Join(err, altered.Error()))
	}
}

func (d door) logInRepeatedly(mechanism sasl.Mechanism, profiled bool) round {
	const clients = 8
	steps := make([]func() error, clients)
	for i := range steps {
		steps[i] = func() error { return d.logIn(mechanism) }
	}
	return d.target().withProfiles(profiled).repeat(load.Options{Duration: *roundTime}, steps)
}

// logIn ends its connection with a reset, or closed ones would soon hold every ephemeral port.
func (d door) logIn(mechanism sasl.Mechanism) error {
	ctx, cancel := context.WithTimeout(d.b.Context(), harness.Patience)
	defer cancel()
	host, port, err := net.SplitHostPort(d.addr)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return err
	}
	if _, err := (security.Client{Login: mechanism}).LogIn(ctx, conn, host); err != nil {
		return err
	}
	return errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())
}
