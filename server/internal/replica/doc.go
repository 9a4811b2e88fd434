// Package replica hosts a broker's partitions: it takes roles from package
// control, appends and reads as leader, keeps the in-sync set and the high
// watermark, and as follower writes what package fetcher brings.
//
// Invariants:
//   - Nothing is appended under a role that has ended: appends hold a
//     partition's role lock shared, and a change of role holds it alone.
//   - A write is acknowledged to acks=all only once the high watermark has
//     passed it, under the leadership that appended it.
//   - A damaged log is set aside only after another replica was read to its end.
//   - Nobody waits for the role lock of a partition whose directory is stalled.
//   - Watchers are only signalled. Whoever waits completes its own request on
//     its own goroutine, so no request is completed under a partition's lock.
//
// Lock order: Manager.controlMu, Partition.roleMu, Partition.mu, then the
// leaves (the partition set's, a fetcher's, the ISR reporter's, a watcher's).
package replica
