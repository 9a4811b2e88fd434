// Package bench measures the produce and fetch paths: on the engine alone, and
// over a socket beside a bare server that does the least that any broker must.
// It holds only benchmarks. Package bench/load has the load generator, and
// docs/performance.md the method and the figures.
package bench
