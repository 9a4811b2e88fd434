// Package storetest holds the contract that every [store.Store] must meet.
package storetest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
)

// patience bounds the wait for something that must happen.
const patience = 30 * time.Second

// Backend is one empty tree under test.
type Backend struct {
	// Connect opens a client of the tree. The contract closes it.
	Connect func() store.Store
	// Expire makes a client lose its session. It is called on a goroutine of
	// its own, and may return before or after the callbacks have run.
	Expire func(store.Store)
}

// Run checks the contract, each clause on a new backend.
func Run(t *testing.T, newBackend func(*testing.T) Backend) {
	t.Helper()
	for name, clause := range map[string]func(fixture){
		"NullAndEmptyDataDiffer":  nullAndEmptyDataDiffer,
		"StatsFollowWrites":       statsFollowWrites,
		"Refusals":                refusals,
		"MultiIsAtomic":           multiIsAtomic,
		"SequentialNamesRise":     sequentialNamesRise,
		"BatchesAreIndependent":   batchesAreIndependent,
		"VersionsSerializeRacers": versionsSerializeRacers,
		"SizeLimit":               sizeLimit,
		"TreeHelpers":             treeHelpers,
		"DataWatch":               dataWatch,
		"ChildWatch":              childWatch,
		"CancelledWatchIsSilent":  cancelledWatchIsSilent,
		"CloseEndsTheSession":     closeEndsTheSession,
		"ExpiryStartsANewSession": expiryStartsANewSession,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			f := fixture{T: t, ctx: ctx, backend: newBackend(t)}
			f.s = f.connect()
			clause(f)
		})
	}
}

// fixture is a test with a client of its own tree.
type fixture struct {
	*testing.T
	ctx     context.Context
	backend Backend
	s       store.Store
}

func (f fixture) connect() store.Store {
	s := f.backend.Connect()
	f.Cleanup(func() { f.check(s.Close()) })
	return s
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) wantError(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f fixture) write(ops ...store.Op) []store.Result {
	f.Helper()
	results, err := f.s.Multi(f.ctx, ops...)
	f.check(err)
	return results
}

func (f fixture) get(path string) ([]byte, store.Stat) {
	f.Helper()
	data, stat, err := f.s.Get(f.ctx, path)
	f.check(err)
	return data, stat
}

func (f fixture) exists(s store.Store, path string) bool {
	f.Helper()
	_, exists, err := s.Exists(f.ctx, path)
	f.check(err)
	return exists
}

func create(path string) store.Op { return store.Create(path, nil, store.Persistent) }
