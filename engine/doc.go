// Package engine stores partitions on disk in Kafka 3.9's formats. An [Engine]
// owns log directories and the scheduled work on them; a [Log] is one partition.
// It knows nothing of sockets, requests or ZooKeeper.
//
// To keep a log in a program, or to read a broker's, start with package
// [github.com/millrace-broker/millrace/engine/recordlog], which deals in records and syncs by default.
//
// # Working with batches
//
// The example shows [Open], [Engine.Create], [Engine.Log] and [Engine.Close];
// [Log.Append] of what a batch.Builder has built, [Log.Sync] and [Log.Read].
// [Log.Bounds] and [Log.OffsetForTime] say where to read.
//
// A log directory does not hold its topics' settings, so every log is kept for ever until Options.Config or
// [Log.SetConfig] turns on retention or compaction, which then run by themselves.
//
// # What is there for a broker
//
// A program that keeps one copy of its data can pass over these:
//
//   - Replication: Options.Replicated and [Replica], which also has what transactions need.
//   - Moves between disks: [Engine.PreferDir], and the methods for future logs.
//   - Start-up in steps, and tuning: [Lock], [Engine.Load] and [Engine.Tune].
//
// # Invariants
//
// In every log, Start <= LastStable <= HighWatermark <= End. A batch is judged
// before it is written, and producer state changes only after the write. Offsets
// that were synced are given out again only after Truncate or Reset.
//
// # Concurrency
//
// Everything is safe for concurrent use, except that a [Range] belongs to one
// goroutine at a time. Readers never wait for an append or an fsync.
//
// # Crashes
//
// An append survives the death of the process. It survives a power cut once
// [Log.Sync] has returned, the segment has been rolled and flushed, or the engine
// has been closed. With Config.Durable, all below the high watermark does. Recovery cuts a torn tail and keeps the bytes beside the log;
// a log whose synced data is damaged or cut short is set aside. A failed write or
// fsync takes its directory offline. A full disk does not.
package engine
