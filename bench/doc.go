// Package bench measures the produce and fetch paths: on the engine alone, and
// over a socket beside a bare server that does the least that any broker must.
// It holds only benchmarks, which take a workload as flags:
//
//	go test ./bench -run '^$' -bench SocketProduce -record-size 1KiB -batch-size 64KiB \
//		-partitions 12 -connections 4 -codec zstd -durability disk
//
// Package bench/load has the load generator, and
// docs/performance.md the method and the figures.
package bench
