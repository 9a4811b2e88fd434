package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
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

// The engine on its own: append, sync, reopen and read.
func Example() {
	dir := must(os.MkdirTemp("", "millrace"))
	defer func() { check(os.RemoveAll(dir)) }()
	options := engine.Options{Dirs: []string{dir}}
	orders := engine.Partition{Topic: "orders", Index: 0}

	e := must(engine.Open(context.Background(), options))
	l := must(e.Create(orders, [16]byte{}))
	var b batch.Builder
	b.Add(time.Now().UnixMilli(), []byte("ada"), []byte("2 spades"))
	b.Add(time.Now().UnixMilli(), []byte("bob"), []byte("1 rake"))
	result := must(l.Append(b.Build(), engine.AppendOptions{}))
	check(l.Sync(result.LastOffset + 1))
	check(e.Close())

	e = must(engine.Open(context.Background(), options))
	defer func() { check(e.Close()) }()
	var r engine.Range
	defer r.Release()
	check(must(e.Log(orders)).Read(0, engine.ReadOptions{MaxBytes: 1 << 20, AtLeastOne: true}, &r))
	for b, err := range r.Batches() {
		check(err)
		for record, err := range b.Records(1 << 20) {
			check(err)
			fmt.Printf("%d %s: %s\n", record.Offset, record.Key, record.Value)
		}
	}
	// Output:
	// 0 ada: 2 spades
	// 1 bob: 1 rake
}
