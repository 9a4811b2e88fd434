// Package settings keeps the live settings of a broker, its topics, its groups and its log: the static ones,
// under those that the store holds or a request has set.
package settings

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/password"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Part is a part of the broker that keeps copies of settings.
type Part struct {
	// Validate, which may be nil, judges settings before they are stored, and again before Apply.
	Validate func(next *config.Broker) error
	Apply    func(next *config.Broker)
}

// Broker lays the settings that the store holds for the cluster and for this broker over the static ones.
// It is safe for concurrent use once Load has returned; Current and Subscribe are so before.
type Broker struct {
	current atomic.Pointer[config.Broker]
	vault   password.Vault
	log     *slog.Logger
	store   store.Store
	own     znode.Entity

	// turn is a lock that a request can give up waiting for. It is held from reading
	// the nodes to applying them, so that an older read never wins, and guards parts.
	turn  chan struct{}
	parts []Part
}

// NewBroker returns a Broker that has only the static settings.
func NewBroker(static *config.Broker, log *slog.Logger) *Broker {
	b := &Broker{vault: password.NewVault(static.PasswordEncoder()), log: log, turn: make(chan struct{}, 1)}
	b.current.Store(static)
	return b
}

// Current returns the settings in effect.
func (b *Broker) Current() *config.Broker { return b.current.Load() }

// Subscribe has a part told of every later reading of the settings, one at a time.
func (b *Broker) Subscribe(part Part) {
	b.turn <- struct{}{}
	b.parts = append(b.parts, part)
	<-b.turn
}

// Load reads the stored settings for the first time.
func (b *Broker) Load(ctx context.Context, s store.Store, brokerID int32) error {
	b.store, b.own = s, znode.BrokerEntity(brokerID)
	rotated, err := b.vault.Rotate(ctx, s, b.own)
	if err != nil {
		return err
	}
	if rotated {
		b.log.Info("encrypted the stored passwords anew; password.encoder.old.secret can be removed")
	}
	return b.Reload(ctx)
}

// Entity returns the owner of the node that holds a level.
func (b *Broker) Entity(level config.Level) znode.Entity {
	if level == config.BrokerLevel {
		return b.own
	}
	return znode.DefaultEntity(znode.BrokerKind)
}

// Reload reads the stored settings and applies them. If a node is unreadable nothing
// changes, because the static values behind it, such as a shorter retention, could lose data.
func (b *Broker) Reload(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		next, leftOut, err := b.vault.Overlay(ctx, b.store, b.Current(), b.own)
		if err != nil {
			return err
		}
		for _, problem := range leftOut {
			b.log.Error("ignoring a stored setting", "error", problem)
		}
		if keys := next.Unknown(); keys != nil {
			b.log.Warn("some stored settings mean nothing to this broker", "keys", keys)
		}
		b.current.Store(next)
		for _, part := range b.parts {
			if err := part.validate(next); err != nil {
				b.log.Error("a part of the broker keeps its former settings", "error", err)
			} else {
				part.Apply(next)
			}
		}
		return nil
	})
}

// Revise returns what a level's node must hold after edit, which sees passwords in
// the clear, or why the broker cannot run with that. It changes nothing.
func (b *Broker) Revise(ctx context.Context, level config.Level, stored map[string]string,
	edit func(map[string]string) error,
) (map[string]string, error) {
	// A password that this broker cannot decrypt passes through as it is.
	before := maps.Clone(stored)
	opened, _ := b.vault.Open(stored)
	maps.Copy(before, opened)
	wanted := maps.Clone(before)
	if err := edit(wanted); err != nil {
		return nil, err
	}
	usable := maps.Clone(wanted)
	maps.DeleteFunc(usable, func(key, value string) bool {
		_, readable := opened[key]
		old, had := stored[key]
		return had && !readable && value == old
	})
	if err := b.inTurn(ctx, func() error { return b.validate(level, opened, usable) }); err != nil {
		return nil, err
	}
	for key, value := range wanted {
		var err error
		if old, had := before[key]; had && old == value {
			wanted[key] = stored[key]
		} else if wanted[key], err = b.vault.Seal(key, value); err != nil {
			return nil, errcode.New(kerr.InvalidConfig, "%s cannot be stored: %v", key, err)
		}
	}
	return wanted, nil
}

func (b *Broker) validate(level config.Level, stored, wanted map[string]string) error {
	next, err := b.Current().Changed(level, stored, wanted)
	for i := 0; err == nil && i < len(b.parts); i++ {
		err = b.parts[i].validate(next)
	}
	if err != nil {
		return errcode.New(kerr.InvalidRequest, "%v", err) // not INVALID_CONFIG: see KAFKA-13609
	}
	return nil
}

func (p Part) validate(next *config.Broker) error {
	if p.Validate == nil {
		return nil
	}
	return p.Validate(next)
}

func (b *Broker) inTurn(ctx context.Context, do func() error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}
