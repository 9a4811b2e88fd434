// Package coordrecord reads and writes the records of the topics in which coordinators
// keep their state: __consumer_offsets, __transaction_state and __share_group_state.
//
// Keys and values start with an i16 version, and a key's version also tells the
// kind of record. Encoding writes the versions that Kafka 3.9 writes in
// ZooKeeper mode, but Kafka 4's for an offset with a topic id. Decoding reads all
// that 3.9 reads. A null value is a tombstone, which callers recognise before
// decoding. Decoded values share no memory with their input.
// The package has no state.
package coordrecord

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf16"
)

// The names of the two topics.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

var (
	// ErrUnknownVersion marks a key or value from a newer broker. Kafka skips a
	// record with such a key, with a warning.
	ErrUnknownVersion = errors.New("unknown version")
	// ErrMalformed marks bytes that do not follow the version they declare.
	ErrMalformed = errors.New("malformed")
	// ErrTooLong is the only way for encoding to fail.
	ErrTooLong = errors.New("a string is longer than 32767 bytes")
)

// PartitionFor returns which of a topic's partitions holds a group or a
// transactional id: Java's hash of the string, made positive, modulo partitions.
func PartitionFor(id string, partitions int) int32 {
	var hash int32
	for _, r := range id {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}

// message is what kmsg's record types have in common.
type message interface {
	AppendTo(dst []byte) []byte
	ReadFrom(src []byte) error
}

func encode(what string, m message) ([]byte, error) {
	data := m.AppendTo(nil)
	if data == nil {
		return nil, fmt.Errorf("encode %s: %w", what, ErrTooLong)
	}
	return data, nil
}

func readVersion(what string, data []byte, newest int16) (int16, error) {
	if len(data) < 2 {
		return 0, fmt.Errorf("%w %s: %d bytes hold no version", ErrMalformed, what, len(data))
	}
	version := int16(binary.BigEndian.Uint16(data))
	if version < 0 || version > newest {
		return 0, fmt.Errorf("%s of %w %d", what, ErrUnknownVersion, version)
	}
	return version, nil
}

func decode(what string, data []byte, newest int16, into message) error {
	version, err := readVersion(what, data, newest)
	if err != nil {
		return err
	}
	if err := into.ReadFrom(data); err != nil {
		return fmt.Errorf("%w %s of version %d: its %d bytes end inside a field", ErrMalformed, what, version, len(data))
	}
	return nil
}

// AdminClientID is the one client that Kafka lets write to the internal topics. Millrace lets no other delete them.
const AdminClientID = "__admin_client"
