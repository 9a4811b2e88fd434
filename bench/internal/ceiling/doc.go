// Package ceiling is the least that a broker must do, to measure brokers against. It runs on Linux.
//
// It reads frames, checks each batch's CRC, appends what arrived together with one pwritev into reserved space, and
// serves by sendfile or from a mapping. It walks no records, keeps no index, starts no write-back, and takes no lock.
// So it serves only package load, with a connection of its own for each partition, and one size of batch.
//
// With [Options.Sync] it acknowledges only what is on disk. Small batches of all connections share one direct, synced
// overwrite of a journal; large ones are synced in their log with fdatasync. Connections go on reading meanwhile.
// It never reads the journal back, and a fetch does not wait for the disk.
package ceiling
