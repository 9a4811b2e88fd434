package acl

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const topic, read, write = kmsg.ACLResourceTypeTopic, kmsg.ACLOperationRead, kmsg.ACLOperationWrite

var alice = Client{"User:alice", netip.MustParseAddr("192.0.2.1")}

func newTree(t *testing.T) *embedded.Tree {
	t.Helper()
	tree := embedded.InMemory()
	t.Cleanup(func() { must(t, tree.Close()) })
	return tree
}

func start(t *testing.T, tree *embedded.Tree, open bool) *Authorizer {
	t.Helper()
	session := tree.Connect()
	a, err := New(t.Context(), Options{Store: session, Logger: slog.New(slog.DiscardHandler), SuperUsers: []string{"User:root"}, OpenByDefault: open})
	must(t, err)
	t.Cleanup(func() { must(t, session.Close()) })
	must(t, a.Load(t.Context()))
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func allowing(principal string, op kmsg.ACLOperation, name string) Binding {
	return Binding{
		znode.ACLPattern{Type: topic, Name: name},
		znode.ACLEntry{Principal: principal, Host: wildcard, Operation: op, Permission: kmsg.ACLPermissionTypeAllow},
	}
}

func (b Binding) filter() Filter {
	return Filter{b.Type, &b.Name, PatternType(b.ACLPattern), &b.Principal, &b.Host, b.Operation, b.Permission}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// modelAllows goes through every ACL. It knows only operations that nothing implies.
func modelAllows(all []Binding, open bool, op kmsg.ACLOperation, name string) bool {
	covered, allowed := false, false
	for _, b := range all {
		if b.Type != topic || b.Prefixed && !strings.HasPrefix(name, b.Name) || !b.Prefixed && b.Name != name && b.Name != wildcard {
			continue
		}
		covered = true
		if b.Principal == "User:bob" || b.Host == "192.0.2.2" || b.Operation != op && b.Operation != kmsg.ACLOperationAll {
			continue
		}
		if b.Permission == kmsg.ACLPermissionTypeDeny {
			return false
		}
		allowed = true
	}
	return allowed || open && !covered
}

func TestDecisionsAgreeWithAModelAsACLsComeAndGo(t *testing.T) {
	names := []string{"a", "ab", "abc", "b", "az", "abz", "abcz", "bz", "z"} // an ACL names one of the first four
	for seed := range uint64(20) {
		r, open := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
		a := start(t, newTree(t), open)
		var all []Binding
		for range 60 {
			if len(all) > r.IntN(8) {
				gone := pick(r, all...)
				a.Delete(t.Context(), []Deletion{{Filter: gone.filter()}})
				all = slices.DeleteFunc(all, func(b Binding) bool { return b == gone })
			} else {
				b := allowing(pick(r, alice.Principal, everyone, "User:bob"), pick(r, read, write, kmsg.ACLOperationAll), pick(r, "a", "ab", "abc", "b", wildcard))
				b.Type, b.Prefixed = pick(r, topic, topic, kmsg.ACLResourceTypeGroup), r.IntN(2) == 0 && b.Name != wildcard
				b.Host, b.Permission = pick(r, wildcard, "192.0.2.1", "192.0.2.2"), pick(r, b.Permission, b.Permission, kmsg.ACLPermissionTypeDeny)
				a.Create(t.Context(), []Creation{{Binding: b}})
				all = append(all, b)
			}
			some := false
			for _, name := range names {
				want := modelAllows(all, open, write, name)
				if some = some || want; a.Allows(alice, write, topic, name) != want {
					t.Fatalf("seed %d: writing to %s should be %v under %v", seed, name, want, all)
				}
			}
			if !open && a.AllowsAny(alice, write, topic) != some {
				t.Fatalf("seed %d: writing to any topic should be %v under %v", seed, some, all)
			}
		}
	}
}

func TestBrokersThatChangeOneResourceAtOnceLoseNothing(t *testing.T) {
	const brokers, each = 3, 20
	tree := newTree(t)
	var writers sync.WaitGroup
	for broker := range brokers {
		a := start(t, tree, false)
		writers.Go(func() {
			for i := range each {
				a.Create(t.Context(), []Creation{{Binding: allowing(fmt.Sprint("User:", broker, "-", i), read, "orders")}})
			}
		})
	}
	writers.Wait()
	anyPrincipal := allowing("", read, "orders").filter()
	anyPrincipal.Principal = nil
	if got := len(start(t, tree, false).Describe(anyPrincipal)); got != brokers*each {
		t.Errorf("%d ACLs are stored, want %d", got, brokers*each)
	}
}

func TestAnUnreadableNodeClosesWhatItCovers(t *testing.T) {
	tree := newTree(t)
	first := start(t, tree, true)
	first.Create(t.Context(), []Creation{{Binding: allowing(alice.Principal, read, wildcard)}})
	_, err := first.opts.Store.Multi(t.Context(), store.Create(znode.ACLPattern{Type: topic, Name: "pay", Prefixed: true}.Path(), []byte("{"), store.Persistent))
	must(t, err)
	a := start(t, tree, true)
	if a.Allows(alice, read, topic, "payroll") || !a.Allows(alice, read, topic, "orders") || !a.Allows(Client{Principal: "User:root"}, read, topic, "payroll") {
		t.Error("only payroll should be closed, and not to a super user")
	}
	if allocations := testing.AllocsPerRun(100, func() { a.Allows(alice, read, topic, "payroll") }); allocations != 0 {
		t.Errorf("a decision makes %v allocations", allocations)
	}
}
