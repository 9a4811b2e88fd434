// Package acl decides what a principal may do, from ACLs kept in Kafka's znodes.
//
// The store holds the truth and every broker a copy, which change notifications
// keep fresh. A change is in force on the broker that made it by the time that
// call returns, and on the others as soon as they hear of it. A decision costs
// a few map look-ups however many ACLs there are, and allocates nothing.
//
// A node that cannot be read may have held a denial, so the resources that it
// covers are closed to all but super users until it is repaired.
package acl

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// ClusterName is the name of the one resource of type CLUSTER.
const ClusterName = "kafka-cluster"

// nodesPerRead bounds the nodes that are in memory both as they are stored and as lists.
const nodesPerRead = 1000

// Client is who asks, and from where.
type Client struct {
	Principal string
	Host      netip.Addr
}

// Options configure an Authorizer.
type Options struct {
	Store      store.Store
	Logger     *slog.Logger
	SuperUsers []string
	// OpenByDefault lets everyone use a resource that no ACL covers.
	OpenByDefault bool
}

// Authorizer is one broker's view of the ACLs. It is safe for concurrent use.
type Authorizer struct {
	opts Options

	// refreshing is held from reading the store to installing what was read, so
	// that an older reading never replaces a newer one. It is taken before mu.
	refreshing sync.Mutex

	mu    sync.RWMutex // guards index
	index index
}

// Feeds announce changes to ACLs.
var Feeds = []znode.Feed{znode.LiteralACLChanges, znode.PrefixedACLChanges}

// New creates the nodes under which ACLs are kept. The Authorizer must not be asked before Load has succeeded.
func New(ctx context.Context, opts Options) (*Authorizer, error) {
	if err := znode.CreateACLRoots(ctx, opts.Store); err != nil {
		return nil, err
	}
	return &Authorizer{opts: opts, index: newIndex()}, nil
}

// Notified reads the ACLs that a notification in one of the Feeds names.
func (a *Authorizer) Notified(ctx context.Context, feed znode.Feed, data []byte) error {
	pattern, err := znode.DecodeACLChange(feed, data)
	if err != nil {
		return err
	}
	return a.refresh(ctx, []znode.ACLPattern{pattern})
}

// Load reads every ACL, and forgets those that are gone.
func (a *Authorizer) Load(ctx context.Context) error {
	stored, err := znode.ACLPatterns(ctx, a.opts.Store)
	if err != nil {
		return err
	}
	a.mu.RLock()
	stored = slices.AppendSeq(stored, maps.Keys(a.index.lists))
	a.mu.RUnlock()
	slices.SortFunc(stored, comparePatterns)
	return a.refresh(ctx, slices.Compact(stored))
}

func (a *Authorizer) refresh(ctx context.Context, patterns []znode.ACLPattern) error {
	a.refreshing.Lock()
	defer a.refreshing.Unlock()
	lists := make([]*list, 0, len(patterns))
	for some := range slices.Chunk(patterns, nodesPerRead) {
		nodes, err := znode.ReadACLs(ctx, a.opts.Store, some)
		if err != nil {
			return err
		}
		for _, p := range some {
			lists = append(lists, newList(nodes[p]))
			if nodes[p].Malformed != nil {
				a.opts.Logger.Error("only super users can use the resources that an unreadable ACL node covers; repair or delete it",
					"error", nodes[p].Malformed)
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, p := range patterns {
		a.index.set(p, lists[i])
	}
	return nil
}

// Allows reports whether client may do op to a resource.
func (a *Authorizer) Allows(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if slices.Contains(a.opts.SuperUsers, client.Principal) {
		return true
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	found, covered := a.index.rightsOn(client, kind, name)
	if !covered {
		return a.opts.OpenByDefault
	}
	return found.permit(op)
}

// AllowsAny reports whether there is a resource of that kind, existing or not, to which client may do op (KIP-679).
func (a *Authorizer) AllowsAny(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	if slices.Contains(a.opts.SuperUsers, client.Principal) {
		return true
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.index.lists[znode.ACLPattern{Type: kind, Name: wildcard}].rightsOf(client).denied.has(op) {
		return false
	}
	return a.opts.OpenByDefault || a.index.grantsAny(client, op, kind)
}
