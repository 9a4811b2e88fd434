// Package batch is Kafka's record format: it reads, validates, builds, filters
// and converts the entries that make up a log segment or a produce request.
//
// Every entry starts with an offset and a length, and has its magic at byte 16.
// Magic 2 is a batch of records:
//
//	 0 i64 base offset       21 i16 attributes          43 i64 producer id
//	 8 i32 length of rest    23 i32 last offset delta   51 i16 producer epoch
//	12 i32 leader epoch      27 i64 base timestamp      53 i32 base sequence
//	16 i8  magic             35 i64 max timestamp       57 i32 record count
//	17 u32 CRC-32C of 21..                              61 records, maybe compressed
//
// Magic 0 and 1, the legacy formats, hold one message. A compressed one is a
// wrapper, whose value is a run of further messages:
//
//	 0 i64 offset            16 i8 magic                18 i64 timestamp (magic 1)
//	 8 i32 length of rest    17 i8 attributes           then key and value, each
//	12 u32 CRC-32 of 16..                               with an i32 length
//
// No checksum covers the offset, the length or the leader epoch, which is what
// lets a broker assign offsets in place.
//
// The package does no I/O. Any bytes are safe to give to [Size], [Next] and
// [Validate]; the methods of [Batch] expect an entry that one of those accepted.
// Whatever decompresses takes a budget, and fails with [ErrTooLarge] rather than
// exceed it. Functions may be called concurrently on different data.
package batch
