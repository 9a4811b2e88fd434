package acl

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

const (
	wildcard = "*" // as a literal resource name, or as a host
	everyone = "User:*"
)

// operations is a set, with a bit for each.
type operations uint32

const allOperations = ^operations(0)

func (s operations) has(op kmsg.ACLOperation) bool { return s&(1<<op) != 0 }

// rights is what some entries say of one client.
type rights struct{ allowed, denied operations }

func (r rights) with(more rights) rights {
	return rights{r.allowed | more.allowed, r.denied | more.denied}
}

func (r rights) permit(op kmsg.ACLOperation) bool { return (r.allowed &^ r.denied).has(op) }

// rightsFrom adds what an allowed operation implies. A denied one implies nothing.
func rightsFrom(entry znode.ACLEntry) rights {
	named := operations(1) << entry.Operation
	if entry.Operation == kmsg.ACLOperationAll {
		named = allOperations
	}
	if entry.Permission == kmsg.ACLPermissionTypeDeny {
		return rights{denied: named}
	}
	if named&(1<<kmsg.ACLOperationRead|1<<kmsg.ACLOperationWrite|1<<kmsg.ACLOperationDelete|1<<kmsg.ACLOperationAlter) != 0 {
		named |= 1 << kmsg.ACLOperationDescribe
	}
	if named.has(kmsg.ACLOperationAlterConfigs) {
		named |= 1 << kmsg.ACLOperationDescribeConfigs
	}
	return rights{allowed: named}
}

// list is the entries of one pattern. It never changes, and nil is an empty one.
type list struct {
	entries []znode.ACLEntry
	rights  map[Client]rights // the zero Host stands for every host
}

func newList(node znode.ACLNode) *list {
	if node.Malformed != nil {
		return &list{rights: map[Client]rights{{Principal: everyone}: {denied: allOperations}}}
	}
	if len(node.Entries) == 0 {
		return nil
	}
	l := &list{entries: node.Entries, rights: map[Client]rights{}}
	for _, entry := range node.Entries {
		// As in Kafka, a host that is a name matches nobody.
		if host, err := netip.ParseAddr(entry.Host); err == nil || entry.Host == wildcard {
			client := Client{entry.Principal, host.Unmap()}
			l.rights[client] = l.rights[client].with(rightsFrom(entry))
		}
	}
	return l
}

func (l *list) rightsOf(client Client) (found rights) {
	if l == nil {
		return found
	}
	for _, principal := range [...]string{client.Principal, everyone} {
		found = found.with(l.rights[Client{principal, client.Host}]).with(l.rights[Client{Principal: principal}])
	}
	return found
}

// index finds the lists that bear on a resource or on a principal.
type index struct {
	lists       map[znode.ACLPattern]*list
	byPrincipal map[string]map[znode.ACLPattern]*list

	// A name is looked up once for each length that some prefix has.
	prefixLengths []int // ascending
	prefixCounts  map[int]int

	entries, textBytes int // of all lists
}

func newIndex() index {
	return index{lists: map[znode.ACLPattern]*list{}, byPrincipal: map[string]map[znode.ACLPattern]*list{}, prefixCounts: map[int]int{}}
}

func (x *index) set(p znode.ACLPattern, l *list) {
	if old := x.lists[p]; old != nil {
		delete(x.lists, p)
		x.countPrefix(p, -1)
		x.countEntries(p, old, -1)
		for client := range old.rights {
			delete(x.byPrincipal[client.Principal], p)
			if len(x.byPrincipal[client.Principal]) == 0 {
				delete(x.byPrincipal, client.Principal)
			}
		}
	}
	if l == nil {
		return
	}
	x.lists[p] = l
	x.countPrefix(p, 1)
	x.countEntries(p, l, 1)
	for client := range l.rights {
		if x.byPrincipal[client.Principal] == nil {
			x.byPrincipal[client.Principal] = map[znode.ACLPattern]*list{}
		}
		x.byPrincipal[client.Principal][p] = l
	}
}

func (x *index) countEntries(p znode.ACLPattern, l *list, change int) {
	x.entries += change * len(l.entries)
	for _, entry := range l.entries {
		x.textBytes += change * (len(p.Name) + len(entry.Principal) + len(entry.Host))
	}
}

func (x *index) countPrefix(p znode.ACLPattern, change int) {
	if !p.Prefixed {
		return
	}
	length := len(p.Name)
	x.prefixCounts[length] += change
	if x.prefixCounts[length] == 0 {
		delete(x.prefixCounts, length)
	}
	if len(x.prefixCounts) != len(x.prefixLengths) {
		x.prefixLengths = slices.Sorted(maps.Keys(x.prefixCounts))
	}
}

// covering yields the patterns that would apply to a resource, of which few have a list.
func (x *index) covering(kind kmsg.ACLResourceType, name string) iter.Seq[znode.ACLPattern] {
	return func(yield func(znode.ACLPattern) bool) {
		for _, length := range x.prefixLengths {
			if length > len(name) {
				break
			}
			if !yield(znode.ACLPattern{Type: kind, Name: name[:length], Prefixed: true}) {
				return
			}
		}
		if name == wildcard || yield(znode.ACLPattern{Type: kind, Name: name}) {
			yield(znode.ACLPattern{Type: kind, Name: wildcard})
		}
	}
}

// rightsOn also reports whether the resource has any ACL, whoever it is for.
func (x *index) rightsOn(client Client, kind kmsg.ACLResourceType, name string) (found rights, covered bool) {
	for p := range x.covering(kind, name) {
		if l := x.lists[p]; l != nil {
			found, covered = found.with(l.rightsOf(client)), true
		}
	}
	return found, covered
}

// grantsAny looks for a pattern that allows op, and that denials do not cover wholly.
func (x *index) grantsAny(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	for _, principal := range [...]string{client.Principal, everyone} {
		for p, l := range x.byPrincipal[principal] {
			if p.Type == kind && l.rightsOf(client).permit(op) && !x.overruled(client, op, p) {
				return true
			}
		}
	}
	return false
}

func (x *index) overruled(client Client, op kmsg.ACLOperation, granted znode.ACLPattern) bool {
	if granted.Name == wildcard && !granted.Prefixed {
		return false
	}
	for p := range x.covering(granted.Type, granted.Name) {
		if p.Prefixed && x.lists[p].rightsOf(client).denied.has(op) {
			return true
		}
	}
	return false
}

func comparePatterns(a, b znode.ACLPattern) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(PatternType(a), PatternType(b)))
}
