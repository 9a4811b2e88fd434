package storecap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const limit = 256 << 10

func want(t *testing.T, err, wanted error) {
	t.Helper()
	if !errors.Is(err, wanted) {
		t.Fatalf("got %v, want %v", err, wanted)
	}
}

func newStore(t *testing.T) store.Store {
	t.Helper()
	s := embedded.InMemory().Connect()
	want(t, errors.Join(znode.CreateRoots(t.Context(), s), znode.CreateACLRoots(t.Context(), s)), nil)
	return s
}

func setACLs(ctx context.Context, s store.Store, n int, entries ...znode.ACLEntry) error {
	pattern := znode.ACLPattern{Type: kmsg.ACLResourceTypeTopic, Name: fmt.Sprint(n)}
	replace := func(znode.ACLPattern, []znode.ACLEntry) []znode.ACLEntry { return entries }
	return znode.UpdateACLs(ctx, s, []znode.ACLPattern{pattern}, replace)[pattern]
}

func addACL(ctx context.Context, s store.Store, n int) error {
	return setACLs(ctx, s, n, znode.ACLEntry{
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	})
}

func commit(ctx context.Context, s store.Store, n int) error {
	return znode.SetConsumerOffset(ctx, s, fmt.Sprint(n), kafka.Partition{Topic: "t"}, 0)
}

// fill returns how many were added.
func fill(t *testing.T, s store.Store, add func(context.Context, store.Store, int) error) (n int) {
	t.Helper()
	for ; n < 1000; n++ {
		if err := add(t.Context(), s, n); err != nil {
			want(t, err, kerr.PolicyViolation)
			break
		}
	}
	if n == 0 || n == 1000 {
		t.Fatalf("%d were added", n)
	}
	return n
}

func TestEachKindHasItsOwnPart(t *testing.T) {
	s := New(newStore(t), limit)
	fill(t, s, addACL)
	fill(t, s, commit)
	fill(t, s, func(ctx context.Context, s store.Store, n int) error {
		return znode.SetConfig(ctx, s, znode.UserEntity(fmt.Sprint(n)), map[string]string{"producer_byte_rate": "1"})
	})
	fill(t, s, func(ctx context.Context, s store.Store, n int) error {
		long := map[string]string{"any": strings.Repeat("v", 1000*n)}
		return znode.SetConfig(ctx, s, znode.Entity{Kind: znode.BrokerKind, Name: "1"}, long)
	})
	want(t, znode.SetConsumerOffset(t.Context(), s, "0", kafka.Partition{Topic: "t"}, 1<<62), nil)
}

func TestChangesThatAddNothingAreCappedByTheirNotifications(t *testing.T) {
	s, user := New(newStore(t), limit), znode.UserEntity("a")
	fill(t, s, func(ctx context.Context, s store.Store, n int) error {
		return znode.SetConfig(ctx, s, user, map[string]string{"producer_byte_rate": fmt.Sprint(n % 2)})
	})
	want(t, znode.SetConfig(t.Context(), s, user, nil), nil)
}

func TestAStorePastTheLimitCanBeCutDownAndThenGrowsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uncapped := newStore(t)
		count := fill(t, New(uncapped, limit), addACL)
		s := New(uncapped, limit*3/4)
		want(t, addACL(t.Context(), s, count), kerr.PolicyViolation)
		want(t, store.DeleteTree(t.Context(), uncapped, "/kafka-acl/User"), nil)
		want(t, znode.CreateACLRoots(t.Context(), s), nil)
		for n := range count / 3 {
			want(t, setACLs(t.Context(), s, n), nil)
		}
		time.Sleep(recountInterval)
		want(t, addACL(t.Context(), s, count), nil)
	})
}

func TestAFullFeedEmptiesWithTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uncapped := newStore(t)
		ignore := func(context.Context, []byte) error { return nil }
		stop, err := znode.WatchNotifications(t.Context(), uncapped, znode.ConfigChanges, slog.Default(), ignore)
		want(t, err, nil)
		defer stop()
		change := func(ctx context.Context, s store.Store, n int) error {
			return znode.SetConfig(ctx, s, znode.UserEntity("a"), map[string]string{"producer_byte_rate": fmt.Sprint(n % 2)})
		}
		s := New(uncapped, limit)
		refused := fill(t, s, change)
		time.Sleep(17 * time.Minute)
		want(t, change(t.Context(), s, refused), nil)
	})
}
