package recordcmd

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// input says how bytes become records.
type input struct {
	whole, fromJSON         bool
	delimiter, keySeparator separator
	key                     []byte
	null                    *string // the value that stands for a tombstone
	headers                 []kgo.RecordHeader
}

// entry is a record with its place in the input, counted from 1.
type entry struct {
	*kgo.Record
	number  int64
	notUTF8 bool
}

func (in *input) isText() bool { return !in.whole && !in.delimiter.given }

// name says which part of the input an entry is.
func (in *input) name(number int64) string {
	switch {
	case in.whole:
		return "the input"
	case in.delimiter.given:
		return fmt.Sprint("record ", number)
	}
	return fmt.Sprint("line ", number)
}

var errNotText = errors.New("it has a NUL byte, so this is not text in UTF-8; convert the file, or keep its bytes with --whole or --delimiter")

// entries reads r to its end, or to the first error, which comes with the number of the entry at fault.
func (in *input) entries(r io.Reader, maxBytes int) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		tooLarge := fmt.Errorf("it does not fit in the topic's max.message.bytes of %d", maxBytes)
		scanner := in.scanner(r, maxBytes)
		number := int64(1)
		for ; scanner.Scan(); number++ {
			text := append([]byte{}, scanner.Bytes()...)
			if in.isText() && (in.fromJSON || in.keySeparator.given) && len(bytes.Trim(text, " ")) == 0 {
				continue
			}
			record, err := in.parse(text)
			if err == nil && batchBytes(record) > maxBytes {
				err = tooLarge
			}
			if !yield(entry{record, number, in.isText() && !utf8.Valid(text)}, err) || err != nil {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(entry{number: number}, tooLarge)
		} else if err != nil {
			yield(entry{number: number}, err)
		}
	}
}

// batchBytes is the most that r can take in a batch of its own.
func batchBytes(r *kgo.Record) int {
	const batchOverhead, recordOverhead, headerOverhead = 65, 24, 10
	size := batchOverhead + recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

func (in *input) scanner(r io.Reader, maxBytes int) *bufio.Scanner {
	split := splitAt(in.delimiter.bytes)
	if in.whole {
		split = splitNowhere()
	} else if in.isText() {
		r, split = decodeText(r), splitLines()
	}
	if in.fromJSON {
		maxBytes *= len(`\u0000`)
	}
	source := &checkedReader{Reader: r}
	scanner := bufio.NewScanner(source)
	const slack = 64 << 10 // for delimiters and the names of fields
	scanner.Buffer(make([]byte, slack), maxBytes+slack)
	scanner.Split(func(data []byte, ended bool) (int, []byte, error) {
		return split(data, ended && !source.failed) // what a failed read has cut short is no record
	})
	return scanner
}

type checkedReader struct {
	io.Reader
	failed bool
}

func (r *checkedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// decodeText drops a byte order mark, and turns UTF-16 that has one into UTF-8. Other bytes stay as they are.
func decodeText(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	// The decoder waits for three bytes, which would hold up a short first line.
	first, err := buffered.Peek(1)
	switch {
	case err != nil:
		return endedReader{err}
	case first[0] == 0xef, first[0] >= 0xfe:
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	return buffered
}

// endedReader repeats the end of a stream, which a terminal reports only once.
type endedReader struct{ err error }

func (r endedReader) Read([]byte) (int, error) { return 0, r.err }

// splitLines ends a line at LF, CRLF or CR, as Kafka's console producer does.
func splitLines() bufio.SplitFunc {
	afterCR, begun := false, false
	return func(data []byte, ended bool) (int, []byte, error) {
		// A binary file is best refused before the first of its "lines" has been sent.
		if !begun && bytes.IndexByte(data[:min(len(data), 512)], 0) >= 0 {
			return 0, nil, errNotText
		}
		from := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			from = 1
		}
		line, advance := data[from:], len(data)
		if end := bytes.IndexAny(line, "\r\n"); end >= 0 {
			line, advance, afterCR = line[:end], from+end+1, line[end] == '\r'
		} else if !ended || len(line) == 0 {
			return 0, nil, nil
		}
		begun = true
		if bytes.IndexByte(line, 0) >= 0 {
			return 0, nil, errNotText
		}
		return advance, line, nil
	}
}

func splitAt(delimiter []byte) bufio.SplitFunc {
	return func(data []byte, ended bool) (int, []byte, error) {
		if before, _, found := bytes.Cut(data, delimiter); found {
			return len(before) + len(delimiter), before, nil
		}
		if ended && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	}
}

// splitNowhere gives one token, even if that is empty.
func splitNowhere() bufio.SplitFunc {
	return func(data []byte, ended bool) (int, []byte, error) {
		if !ended {
			return 0, nil, nil
		}
		return len(data), append([]byte{}, data...), bufio.ErrFinalToken
	}
}

func (in *input) parse(text []byte) (*kgo.Record, error) {
	r := &kgo.Record{Key: in.key, Value: text}
	switch {
	case in.fromJSON:
		if err := parseJSON(text, r); err != nil {
			return nil, err
		}
	case in.keySeparator.given:
		var found bool
		if r.Key, r.Value, found = bytes.Cut(text, in.keySeparator.bytes); !found {
			return nil, fmt.Errorf("it has no %q to end its key", in.keySeparator.bytes)
		}
		if in.null != nil && string(r.Key) == *in.null {
			r.Key = nil
		}
	}
	if in.null != nil && string(r.Value) == *in.null {
		r.Value = nil
	}
	r.Headers = append(r.Headers, in.headers...)
	return r, nil
}

func parseJSON(text []byte, r *kgo.Record) error {
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8, as JSON must be")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil || fields["value"] == nil { // a missing value must not delete a key
		return errors.New(`it is not a JSON object with a "value", alone on its line`)
	}
	line := jsonRecord{TimestampMs: -1} // if it is missing or null; retention would soon delete a record of 1970
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&line); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
		}
		return err
	}
	r.Key, r.Value = line.Key, line.Value
	if line.TimestampMs >= 0 {
		r.Timestamp = time.UnixMilli(line.TimestampMs)
	}
	if r.Timestamp.Year() > 2261 { // kgo counts in nanoseconds
		return errors.New(`"timestampMs" is too large for milliseconds since 1970`)
	}
	for _, h := range line.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Key), Value: h.Value})
	}
	return nil
}
