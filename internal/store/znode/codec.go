package znode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// ErrMalformed is matched by every error about a node whose contents cannot be used.
var ErrMalformed = errors.New("malformed znode")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// trimmed drops what an editor adds around a file that an operator then loads into a node.
func trimmed(data []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")))
}

func decodeJSON[T any](data []byte) (T, error) {
	var contents T
	data = trimmed(data)
	if !bytes.HasPrefix(data, []byte("{")) {
		return contents, malformed("not a JSON object")
	}
	if err := json.Unmarshal(data, &contents); err != nil {
		return contents, malformed("%.200v", err)
	}
	return contents, nil
}

func encodeJSON[T any](contents T) []byte {
	data, err := json.Marshal(contents)
	if err != nil {
		panic(err) // Only this package's structs of strings and numbers get here.
	}
	return data
}

func decodeDecimal(data []byte, bits int) (int64, error) {
	n, err := strconv.ParseInt(string(trimmed(data)), 10, bits)
	if err != nil {
		return 0, malformed("%.40q is not a %d-bit number", data, bits)
	}
	return n, nil
}

// nonNil keeps an empty list from being written as null, which Kafka cannot read.
func nonNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// timestamp is written as a quoted number. Nothing reads it, so any form is accepted.
func timestamp(t time.Time) json.RawMessage { return fmt.Appendf(nil, `"%d"`, t.UnixMilli()) }
