// Package storecap caps what clients can add to the metadata store. Every broker keeps a copy of
// most of it, and a lone broker keeps the store itself in memory.
//
// Each kind of node has its own part of the limit, so that a flood of one does not keep out another.
// Only a write that adds to its kind is refused, so a store that is past the limit can be read and cut down.
package storecap

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// kind is a set of subtrees that share a part of the limit.
type kind struct {
	name       string
	roots      []string
	sixteenths int64 // of the limit
	// A node takes nodeBytes, and copies of its path and of its data past freeBytes.
	nodeBytes, copies, freeBytes int
}

var kinds = []kind{
	{name: "ACLs", sixteenths: 6, nodeBytes: 768, copies: 6, roots: []string{"/kafka-acl", "/kafka-acl-extended"}},
	{name: "users and quotas", sixteenths: 2, nodeBytes: 768, copies: 3, roots: []string{"/config/users", "/config/clients", "/config/ips"}},
	// Short settings are counted with the topic's partitions.
	{name: "long settings", sixteenths: 1, copies: 3, freeBytes: 768, roots: []string{"/config/topics", "/config/brokers"}},
	{name: "settings of groups and offsets of OffsetCommit v0", sixteenths: 1, nodeBytes: 256, copies: 2, roots: []string{"/config/groups", "/consumers"}},
	feeds("recent changes to settings, users and quotas", 3, znode.ConfigChanges, znode.GroupChanges),
	feeds("recent changes to ACLs", 2, znode.LiteralACLChanges, znode.PrefixedACLChanges),
	feeds("recent changes to delegation tokens", 1, znode.TokenChanges),
}

// feeds are kinds because a notification stays for a while after each change, also one that adds nothing else.
func feeds(name string, sixteenths int64, all ...znode.Feed) kind {
	k := kind{name: name, sixteenths: sixteenths, nodeBytes: 192, copies: 1}
	for _, feed := range all {
		k.roots = append(k.roots, feed.Root)
	}
	return k
}

func (k *kind) holds(path string) bool {
	return slices.ContainsFunc(k.roots, func(root string) bool {
		rest, under := strings.CutPrefix(path, root)
		return under && strings.HasPrefix(rest, "/")
	})
}

func (k *kind) bytes(path string, data []byte) int64 {
	const leastDataBytes = 20 // so that an offset never grows
	return int64(k.nodeBytes + k.copies*max(len(path)+max(len(data), leastDataBytes)-k.freeBytes, 0))
}

// Store is a store for writes on behalf of clients. It is safe for concurrent use.
type Store struct {
	store.Store
	accounts []*account
}

// New returns a view of s that refuses, with POLICY_VIOLATION, to let it grow past maxBytes.
func New(s store.Store, maxBytes int64) *Store {
	capped := &Store{Store: s}
	for _, k := range kinds {
		capped.accounts = append(capped.accounts, newAccount(s, k, maxBytes/16*k.sixteenths))
	}
	return capped
}

// Multi implements [store.Store].
func (s *Store) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	if err := s.admit(ctx, ops, s.replaced(ctx, ops)); err != nil {
		return nil, err
	}
	return s.Store.Multi(ctx, ops...)
}

// MultiEach implements [store.Store].
func (s *Store) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	outcomes, replaced := make([]store.Outcome, len(txns)), s.replaced(ctx, txns...)
	var admitted [][]store.Op
	for i, ops := range txns {
		outcomes[i].Err = s.admit(ctx, ops, replaced)
		if outcomes[i].Err == nil {
			admitted = append(admitted, ops)
		}
	}
	written := s.Store.MultiEach(ctx, admitted)
	for i := range outcomes {
		if outcomes[i].Err == nil {
			outcomes[i], written = written[0], written[1:]
		}
	}
	return outcomes
}

func (s *Store) accountOf(path string) *account {
	for _, a := range s.accounts {
		if a.holds(path) {
			return a
		}
	}
	return nil
}

// replaced returns what the nodes that are set take now. One that cannot be read counts as empty.
func (s *Store) replaced(ctx context.Context, txns ...[]store.Op) map[string]int64 {
	var paths []string
	for _, op := range slices.Concat(txns...) {
		if op.Kind == store.OpSet && s.accountOf(op.Path) != nil {
			paths = append(paths, op.Path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	bytes := map[string]int64{}
	for i, node := range s.GetEach(ctx, paths) {
		bytes[paths[i]] = s.accountOf(paths[i]).bytes(paths[i], node.Data)
	}
	return bytes
}

// admit lets pass a transaction that takes something away, with its notification: access must be revocable at any time.
func (s *Store) admit(ctx context.Context, ops []store.Op, replaced map[string]int64) error {
	if !slices.ContainsFunc(ops, func(op store.Op) bool { return len(op.Data) > 0 }) {
		return nil // a broker that starts creates the roots
	}
	growth := map[*account]int64{}
	for _, op := range ops {
		switch a := s.accountOf(op.Path); {
		case op.Kind == store.OpDelete:
			return nil
		case a != nil && op.Kind != store.OpCheck:
			growth[a] += a.bytes(op.Path, op.Data) - replaced[op.Path]
		}
	}
	if slices.ContainsFunc(s.accounts, func(a *account) bool { return growth[a] < 0 }) {
		return nil
	}
	for _, a := range s.accounts {
		if growth[a] == 0 {
			continue
		}
		err := a.take(ctx, growth[a])
		if errors.Is(err, errFull) {
			return errcode.New(kerr.PolicyViolation, "%s have used up their part of millrace.max.stored.metadata.bytes", a.name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
