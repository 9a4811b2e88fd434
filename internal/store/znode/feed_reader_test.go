package znode_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// listCounter counts the names that are listed.
type listCounter struct {
	store.Store
	names atomic.Int64
}

func (c *listCounter) Children(ctx context.Context, path string) ([]string, error) {
	names, err := c.Store.Children(ctx, path)
	c.names.Add(int64(len(names)))
	return names, err
}

func TestANotificationCostsTheSameHoweverManyCameBefore(t *testing.T) {
	withStores(t, func(f fixture) {
		const changes = 200
		feed, s := znode.ConfigChanges, &listCounter{Store: f.store.Store}
		handled := 0
		stop, err := znode.WatchNotifications(f.ctx, s, feed, slog.New(slog.DiscardHandler), func(context.Context, []byte) error {
			handled++
			return nil
		})
		f.expect(err, nil)
		for range changes {
			_, err := s.Multi(f.ctx, feed.Append(nil))
			f.expect(err, nil)
			synctest.Wait()
		}
		stop()
		if names := s.names.Load(); handled != changes || names > changes {
			f.Errorf("handled %d of %d notifications, and listed %d names", handled, changes, names)
		}
	})
}

func TestAFeedReaderMissesNothingWhenNumbersAreSkipped(t *testing.T) {
	withStores(t, func(f fixture) {
		feed, s := znode.ConfigChanges, f.store.Store
		reader, last, sent := znode.FeedReader{Feed: feed}, int64(-1), 0
		notify := func() string {
			sent++
			results, err := s.Multi(f.ctx, feed.Append([]byte(strconv.Itoa(sent))))
			f.expect(err, nil)
			return results[0].Path
		}
		remove := func(path string) {
			_, err := s.Multi(f.ctx, store.Delete(path, store.AnyVersion))
			f.expect(err, nil)
		}
		wantNext := func(want ...string) {
			found, err := reader.After(f.ctx, s, last)
			f.expect(err, nil)
			var got []string
			for _, n := range found {
				got, last = append(got, string(n.Data)), n.Sequence
			}
			if !slices.Equal(got, want) {
				f.Errorf("read %q, want %q", got, want)
			}
		}
		first := notify()
		wantNext("1")
		second := notify()
		wantNext("2")
		remove(notify())
		notify()
		wantNext("4")
		for i, gone := range []string{second, first} {
			remove(gone) // So the count is as before.
			notify()
			wantNext(strconv.Itoa(5 + i))
		}
		wantNext()
	})
}
