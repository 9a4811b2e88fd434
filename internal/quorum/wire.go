package quorum

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

const maxFrameBytes = 64 << 10

// A greeting is a request for Kafka's ApiVersions, so that a node of Kafka's answers it, and can be named in an error.
const (
	greetingHeader = "\x00\x12\x00\x00" + correlationID
	correlationID  = "MLRQ"
	greetingPrefix = "millrace-quorum/1 " // of the client id, which ends in the purpose
)

// ErrKafka reports a peer that speaks Kafka's protocol.
var ErrKafka = errors.New("it speaks Kafka's protocol, so it is a broker's listener or a Java node in KRaft mode; " +
	"Millrace's quorum has a protocol of its own, and `millrace metadata adopt` takes over a KRaft cluster once that has stopped")

func writeFrame(w io.Writer, body []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// readFrame reads no byte beyond the frame, as another protocol may follow.
func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxFrameBytes {
		return nil, errors.New("it does not speak the quorum's protocol, or does with other security")
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return body, err
}

// Message is what a frame can hold.
type Message interface {
	Welcome | Hello | Report | Call | Answer
}

// Send writes one message.
func Send[M Message](w io.Writer, message M) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return writeFrame(w, body)
}

// Receive reads one message.
func Receive[M Message](r io.Reader) (message M, err error) {
	body, err := readFrame(r)
	switch {
	case err != nil:
		return message, err
	case bytes.HasPrefix(body, []byte(correlationID)):
		return message, ErrKafka
	}
	return message, json.Unmarshal(body, &message)
}

func greet(w io.Writer, purpose Purpose) error {
	clientID := greetingPrefix + string(purpose)
	return writeFrame(w, append(binary.BigEndian.AppendUint16([]byte(greetingHeader), uint16(len(clientID))), clientID...))
}

// ReadGreeting returns what a connection is for.
func ReadGreeting(r io.Reader) (Purpose, error) {
	body, err := readFrame(r)
	if err != nil {
		return "", err
	}
	rest, ours := bytes.CutPrefix(body, []byte(greetingHeader))
	if !ours || len(rest) < 2 {
		return "", ErrKafka
	}
	purpose, understood := strings.CutPrefix(string(rest[2:]), greetingPrefix)
	if !understood {
		return "", fmt.Errorf("it greets as %.40q, which this release does not know", rest[2:])
	}
	return Purpose(purpose), nil
}
