package lag

import (
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestTimeOfNextRecords(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	e, err := engine.Open(t.Context(), engine.Options{Dirs: []string{t.TempDir()}})
	check(err)
	defer func() { check(e.Close()) }()
	log, err := e.Create(kafka.Partition{Topic: "t"}, kafka.TopicID{})
	check(err)

	// Each offset is a batch of its own, with the offset for a timestamp.
	const start, second, third, end = 1, 10, 10 + 2*maxSkipped, 10 + 3*maxSkipped + 1
	for offset := range int64(end) {
		b := batch.NewMarker(offset, 0, batch.Marker{}, offset)
		if offset <= start || offset == second || offset == third {
			var builder batch.Builder
			builder.Add(offset, nil, []byte("x"))
			b = builder.Build()
		}
		_, err := log.Append(b, engine.AppendOptions{Internal: true})
		check(err)
	}
	log.Replica().AdvanceHighWatermark(end)
	check(log.AdvanceStart(start))

	for name, c := range map[string]struct{ offset, want int64 }{
		"below the log start":      {0, start},
		"at records":               {second, second},
		"before a few markers":     {start + 1, second},
		"before very many markers": {second + 1, second + maxSkipped},
		"before only markers":      {third + 1, nothingToRead},
		"at the end":               {end, nothingToRead},
		"past the end":             {end + 5, nothingToRead},
	} {
		if got := timeOfNextRecords(log, c.offset); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
