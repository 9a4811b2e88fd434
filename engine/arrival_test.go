package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

func weekly() Config {
	c := DefaultConfig()
	c.Delete, c.Retention = true, 7*24*time.Hour
	return c
}

func days(n int) time.Duration { return time.Duration(n) * 24 * time.Hour }

// backdated has a record whose timestamp is eight days old.
func backdated(value []byte) batch.Batch {
	var b batch.Builder
	b.Add(time.Now().Add(-days(8)).UnixMilli(), []byte("k"), value)
	return b.Build()
}

func TestRetentionCountsFromArrivalWhateverTouchesTheFile(t *testing.T) {
	for name, touch := range map[string]func(*fixture){
		"nothing":      func(*fixture) {},
		"a roll":       (*fixture).rollNow,
		"a restart":    func(f *fixture) { f.restart() },
		"a crash":      func(f *fixture) { f.kill() },
		"a truncation": func(f *fixture) { f.ok(f.Truncate(1)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, weekly())
			f.add(backdated(make([]byte, 100<<10))) // Large enough for space to be reserved, and given back.
			f.add(backdated(nil))
			time.Sleep(days(6))
			touch(f)
			f.retain()
			equal(t, "after six days and "+name, f.Bounds().Start, 0)
			time.Sleep(days(2))
			f.retain()
			equal(t, "after eight days and "+name, f.Bounds().Start, f.Bounds().End)
		})
	}
}

func TestACopyFromASourceWithoutAgesGoesByTimestamps(t *testing.T) {
	f := newFixture(t, weekly())
	_, err := f.CatchUp(backdated(nil), 0, Source{Arrival: Arrival{Age: UnknownAge}})
	f.ok(err)
	f.retain()
	equal(t, "start", f.Bounds().Start, 1)
}

func TestTheCompactionLagCountsFromArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := compacting()
		config.MinCompactionLag = time.Hour
		f := newFixture(t, config)
		f.add(backdated([]byte("1")))
		f.add(backdated([]byte("2")))
		f.compactAll()
		equal(t, "on arrival", f.contents(ReadToEnd), "0:k=1 1:k=2")
		time.Sleep(2 * time.Hour)
		f.clean()
		equal(t, "later", f.contents(ReadToEnd), "1:k=2")
	})
}
