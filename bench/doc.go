// Package bench measures the produce and fetch paths: on the engine alone, and
// over a socket beside a bare server that does the least that any broker must.
// It holds only benchmarks; docs/performance.md gives the method and the figures.
package bench
