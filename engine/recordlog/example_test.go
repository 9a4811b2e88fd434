package recordlog_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/millrace-broker/millrace/engine/recordlog"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// An event store: write, replay after a restart, and follow.
func Example() {
	dir := must(os.MkdirTemp("", "events"))
	defer func() { check(os.RemoveAll(dir)) }()

	events := must(recordlog.Open(dir, "orders", nil))
	must(events.Append(recordlog.Record{Key: []byte("ada"), Value: []byte("ordered")}))
	check(events.Close())

	events = must(recordlog.Open(dir, "orders", nil))
	defer func() { check(events.Close()) }()
	state, end := map[string]string{}, int64(0)
	for event, err := range events.Records(recordlog.Oldest) {
		check(err)
		state[string(event.Key)], end = string(event.Value), event.Offset+1
	}

	// This fails with ErrConflict if anything has happened since the replay.
	go func() { must(events.AppendAt(end, recordlog.Record{Key: []byte("ada"), Value: []byte("paid")})) }()
	for event, err := range events.Follow(context.Background(), end) {
		check(err)
		fmt.Printf("%s had %s, and has now %s\n", event.Key, state[string(event.Key)], event.Value)
		break
	}
	// Output: ada had ordered, and has now paid
}
