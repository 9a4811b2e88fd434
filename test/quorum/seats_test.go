// Package quorum tests clusters without ZooKeeper. The files without a build tag run voters in the test's own process.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// voter is a node that has no other role.
type voter struct {
	t        *testing.T
	addr     string
	settings harness.Settings
	seat     quorum.Seat // nil while it is stopped
}

// newVoters prepares the voters of one quorum, with ids from 1.
func newVoters(t *testing.T, count int, settings harness.Settings) []*voter {
	t.Helper()
	voters := make([]*voter, count)
	var listed []string
	for i := range voters {
		v := &voter{t: t, addr: harness.FreeAddr(t)}
		v.settings = harness.Settings{
			"process.roles": "controller", "node.id": fmt.Sprint(i + 1), "log.dirs": t.TempDir(),
			"listeners": "CONTROLLER://" + v.addr, "controller.listener.names": "CONTROLLER",
		}
		maps.Copy(v.settings, settings)
		t.Cleanup(v.stop)
		voters[i], listed = v, append(listed, fmt.Sprint(i+1, "@", v.addr))
	}
	for _, v := range voters {
		v.settings["controller.quorum.voters"] = strings.Join(listed, ",")
	}
	return voters
}

// form starts voters, and returns once they all vote.
func form(voters ...*voter) []*voter {
	for _, v := range voters {
		v.start()
	}
	for _, v := range voters {
		v.awaitWhole()
	}
	return voters
}

// load returns the voter's settings, with some changed.
func (v *voter) load(changes harness.Settings) *config.Broker {
	v.t.Helper()
	all := maps.Clone(v.settings)
	maps.Copy(all, changes)
	var overrides []string
	for key, value := range all {
		overrides = append(overrides, key+"="+value)
	}
	settings, _, err := config.Load(config.Sources{Overrides: overrides})
	harness.Check(v.t, err)
	return settings
}

func (v *voter) start() {
	v.t.Helper()
	var err error
	v.seat, err = seat.Take(v.t.Context(), quorum.Options{
		Settings: v.load(nil).Quorum(), Address: v.addr, OnFailure: func(err error) { v.t.Error(err) },
		Logger: slog.New(slog.NewTextHandler(v.t.Output(), nil)).With("voter", v.settings["node.id"]),
	})
	harness.Check(v.t, err)
}

func (v *voter) stop() {
	if v.seat != nil {
		harness.Check(v.t, v.seat.Close())
		v.seat = nil
	}
}

func (v *voter) wipe() {
	v.stop()
	harness.Check(v.t, os.RemoveAll(v.settings["log.dirs"]))
}

func (v *voter) awaitWhole() {
	v.t.Helper()
	harness.Eventually(v.t, "every voter to vote", func() error {
		if status := v.seat.Status(); !status.Works() || status.Health().Trouble != nil {
			return errors.New(status.String())
		}
		return nil
	})
}

// awaitStatus waits until the voter's view of the quorum has a text.
func (v *voter) awaitStatus(text string) {
	v.t.Helper()
	harness.Eventually(v.t, text, func() error {
		if status := v.seat.Status().String(); !strings.Contains(status, text) {
			return errors.New(status)
		}
		return nil
	})
}

// visitor has the voter's settings, with some changed.
func (v *voter) visitor(changes harness.Settings) seat.Visitor {
	v.t.Helper()
	visitor, err := seat.Visit(v.load(changes), nil)
	harness.Check(v.t, err)
	return visitor
}

// within runs a task in a session on the voter's own copy.
func (v *voter) within(task func(context.Context, store.Store) error) {
	v.t.Helper()
	ctx, cancel := context.WithTimeout(v.t.Context(), harness.Patience)
	defer cancel()
	session, err := v.seat.Connect(ctx)
	harness.Check(v.t, err)
	harness.Check(v.t, errors.Join(task(ctx, session), session.Close()))
}

func (v *voter) create(path string) {
	v.t.Helper()
	v.within(func(ctx context.Context, s store.Store) error {
		_, err := s.Multi(ctx, store.Create(path, nil, store.Persistent))
		return err
	})
}

func (v *voter) wantNodes(paths ...string) {
	v.t.Helper()
	v.within(func(ctx context.Context, s store.Store) (err error) {
		for _, node := range s.GetEach(ctx, paths) {
			err = errors.Join(err, node.Err)
		}
		return err
	})
}
