package acl

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// storeTimeout bounds a change while the store is out of reach.
const storeTimeout = 30 * time.Second

// Count returns how many ACLs there are, and the length of their names. A nil Authorizer has none.
func (a *Authorizer) Count() (acls, textBytes int) {
	if a == nil {
		return 0, 0
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.index.entries, a.index.textBytes
}

// Describe returns the ACLs that a filter selects, ordered by pattern.
func (a *Authorizer) Describe(filter Filter) (found []Binding) {
	a.mu.RLock()
	for _, p := range a.index.selected(&filter) {
		if l := a.index.lists[p]; l != nil {
			for _, entry := range l.entries {
				if filter.selectsEntry(entry) {
					found = append(found, Binding{p, entry})
				}
			}
		}
	}
	a.mu.RUnlock()
	slices.SortStableFunc(found, func(a, b Binding) int { return comparePatterns(a.ACLPattern, b.ACLPattern) })
	return found
}

// Creation is an ACL to create, and the outcome.
type Creation struct {
	Binding
	// Err set beforehand makes Create pass over the ACL.
	Err error
}

// NewCreation returns what a request asks for.
func NewCreation(ask kmsg.CreateACLsRequestCreation) (c Creation) {
	prefixed := ask.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed
	c.ACLPattern = znode.ACLPattern{Type: ask.ResourceType, Name: ask.ResourceName, Prefixed: prefixed}
	c.ACLEntry = znode.ACLEntry{Principal: ask.Principal, Host: ask.Host, Operation: ask.Operation, Permission: ask.PermissionType}
	if !prefixed && ask.ResourcePatternType != kmsg.ACLResourcePatternTypeLiteral {
		c.Err = errcode.New(kerr.InvalidRequest, "an ACL's pattern is LITERAL or PREFIXED, not %v", ask.ResourcePatternType)
	}
	return c
}

// Create stores ACLs, and sets each Err. Creating one that exists succeeds.
func (a *Authorizer) Create(ctx context.Context, creations []Creation) {
	added := map[znode.ACLPattern][]znode.ACLEntry{}
	for i := range creations {
		c := &creations[i]
		if c.Err = cmp.Or(c.Err, c.Check()); c.Err == nil {
			added[c.ACLPattern] = append(added[c.ACLPattern], c.ACLEntry)
		}
	}
	failures := a.update(ctx, slices.Collect(maps.Keys(added)), func(p znode.ACLPattern, entries []znode.ACLEntry) []znode.ACLEntry {
		seen := map[znode.ACLEntry]bool{}
		return slices.DeleteFunc(append(entries, added[p]...), func(entry znode.ACLEntry) bool {
			repeated := seen[entry]
			seen[entry] = true
			return repeated
		})
	})
	for i := range creations {
		creations[i].Err = cmp.Or(creations[i].Err, failures[creations[i].ACLPattern])
	}
}

// Check says why the ACL cannot be stored.
func (b *Binding) Check() error {
	if b.Type == kmsg.ACLResourceTypeCluster && b.Name != ClusterName {
		return errcode.New(kerr.InvalidRequest, "the cluster's resource name is %s, not %q", ClusterName, b.Name)
	}
	if err := cmp.Or(b.ACLPattern.Check(), b.ACLEntry.Check()); err != nil {
		return errcode.New(kerr.InvalidRequest, "%v", err)
	}
	return nil
}

// Deletion is a filter whose ACLs are to be deleted, and the outcome.
type Deletion struct {
	Filter
	// Deleted leaves out the ACLs that an earlier filter of the same call took.
	Deleted []Binding
	// Err is set if any that the filter selects may be left.
	Err error
}

// Delete removes what the filters select, and fills in the outcomes.
func (a *Authorizer) Delete(ctx context.Context, deletions []Deletion) {
	selectors := map[znode.ACLPattern][]*Deletion{}
	selected := 0
	for i := range deletions {
		d := &deletions[i]
		if d.Err = d.Check(); d.Err == nil && selected > maxSelected {
			d.Err = errcode.New(kerr.InvalidRequest, "the filters before this one select too much; send it in a request of its own")
		}
		if d.Err != nil {
			continue
		}
		a.mu.RLock()
		for _, p := range a.index.selected(&d.Filter) {
			selectors[p] = append(selectors[p], d)
			selected++
		}
		a.mu.RUnlock()
	}
	takenBy := map[Binding]*Deletion{}
	var taken []Binding
	patterns := slices.SortedFunc(maps.Keys(selectors), comparePatterns)
	failures := a.update(ctx, patterns, func(p znode.ACLPattern, entries []znode.ACLEntry) []znode.ACLEntry {
		return slices.DeleteFunc(entries, func(entry znode.ACLEntry) bool {
			i := slices.IndexFunc(selectors[p], func(d *Deletion) bool { return d.selectsEntry(entry) })
			if b := (Binding{p, entry}); i >= 0 && takenBy[b] == nil {
				takenBy[b] = selectors[p][i]
				taken = append(taken, b)
			}
			return i >= 0
		})
	})
	for _, b := range taken {
		if failures[b.ACLPattern] == nil {
			takenBy[b].Deleted = append(takenBy[b].Deleted, b)
		}
	}
	for p, err := range failures {
		for _, d := range selectors[p] {
			d.Err = err
		}
	}
}

// maxSelected bounds the pairs of a filter and a pattern that one call holds.
const maxSelected = 4 << 20

// update changes the store, and then this copy.
func (a *Authorizer) update(ctx context.Context, patterns []znode.ACLPattern,
	change func(znode.ACLPattern, []znode.ACLEntry) []znode.ACLEntry,
) map[znode.ACLPattern]error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	failures := znode.UpdateACLs(ctx, a.opts.Store, patterns, change)
	if err := a.refresh(ctx, patterns); err != nil {
		a.opts.Logger.Warn("changed ACLs take effect when their notification arrives", "error", err)
	}
	return failures
}
