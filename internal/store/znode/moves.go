package znode

import "github.com/millrace-broker/millrace/internal/kafka"

type listJSON[T any] struct {
	Version    int `json:"version"`
	Partitions []T `json:"partitions"`
}

// entryJSON is a list entry as read. A missing index must not pass for partition 0.
type entryJSON struct {
	Topic    string  `json:"topic"`
	Index    *int32  `json:"partition"`
	Replicas []int32 `json:"replicas"`
}

// Move asks for a partition to be reassigned to the given replicas.
type Move struct {
	kafka.Partition
	Replicas []int32 `json:"replicas"`
}

// EncodeMoves returns the contents of /admin/reassign_partitions.
func EncodeMoves(moves []Move) []byte {
	return encodeJSON(listJSON[Move]{Version: 1, Partitions: nonNil(moves)})
}

// DecodeMoves reads /admin/reassign_partitions, or /admin/preferred_replica_election, whose entries
// have no replicas. It does not judge the replica lists, so that one bad entry need not spoil the rest.
func DecodeMoves(data []byte) ([]Move, error) {
	contents, err := decodeJSON[listJSON[entryJSON]](data)
	if err != nil {
		return nil, err
	}
	moves := make([]Move, len(contents.Partitions))
	for i, entry := range contents.Partitions {
		if entry.Topic == "" || entry.Index == nil {
			return nil, malformed("entry %d lacks a topic or a partition", i)
		}
		moves[i] = Move{kafka.Partition{Topic: entry.Topic, Index: *entry.Index}, entry.Replicas}
	}
	return moves, nil
}

// DecodePartitions reads a notification in [ISRChanges].
func DecodePartitions(data []byte) ([]kafka.Partition, error) {
	moves, err := DecodeMoves(data)
	partitions := make([]kafka.Partition, len(moves))
	for i, move := range moves {
		partitions[i] = move.Partition
	}
	return partitions, err
}
