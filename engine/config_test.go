package engine

import (
	"context"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

func TestNothingIsDeletedUnlessAskedFor(t *testing.T) {
	const year = 365 * 24 * time.Hour
	given := func(c Config) func(string) Config { return func(string) Config { return c } }
	for name, config := range map[string]func(string) Config{
		"no Config":          nil,
		"DefaultConfig":      given(DefaultConfig()),
		"a zero Config":      given(Config{}),
		"Delete alone":       given(Config{Delete: true, SegmentBytes: 1 << 20, MaxBatchBytes: 1 << 20}),
		"a limit of age":     given(Config{Delete: true, Retention: 2 * year}),
		"a limit of size":    given(Config{Delete: true, RetentionBytes: 1 << 20}),
		"a limit, no Delete": given(Config{Retention: time.Hour}),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			for range 3 {
				var b batch.Builder
				b.Add(time.Now().UnixMilli(), []byte("k"), []byte("v"))
				f.add(b.Build())
				f.rollNow()
			}
			f.opts.Config = config
			f.restart()
			f.ok(f.dir.enforceRetention(context.Background(), time.Now().Add(year)))
			f.clean()
			f.add(plain("k=new"))
			equal(t, "records", f.contents(ReadToEnd), "0:k=v 1:k=v 2:k=v 3:k=new")
		})
	}
}

func TestFieldsLeftOutOfAConfigTakeTheirDefaults(t *testing.T) {
	f := newFixture(t, DefaultConfig())
	f.SetConfig(Config{Compact: true, FlushMessages: 10, FlushInterval: time.Second})
	want := DefaultConfig()
	want.Delete, want.Compact, want.FlushMessages, want.FlushInterval = false, true, 10, time.Second
	equal(t, "config", f.Config(), want)
}

func TestAZeroSetOnDefaultConfigIsMeant(t *testing.T) {
	config := DefaultConfig()
	config.RetentionBytes = 0
	f := newFixture(t, config)
	f.fill(3)
	f.retain()
	equal(t, "records", f.count(), 0)
}
