package coordrecord

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A value is written at version 0 unless it has something for the tags of version 1.
// Kafka reads that from 3.5 on, and passes over the tags before 4.0.
const (
	newestTxnKeyVersion   = 0
	newestTxnValueVersion = 1
)

// TxnKey names a [Txn]. It is the only key of __transaction_state.
type TxnKey struct {
	TransactionalID string `json:"transactionalId"`
}

// Encode returns the record's key.
func (k TxnKey) Encode() ([]byte, error) {
	return encode("transaction key", &kmsg.TxnMetadataKey{TransactionalID: k.TransactionalID})
}

// DecodeTxnKey reads a key of __transaction_state.
func DecodeTxnKey(data []byte) (TxnKey, error) {
	var k kmsg.TxnMetadataKey
	if err := decode("transaction key", data, newestTxnKeyVersion, &k); err != nil {
		return TxnKey{}, err
	}
	return TxnKey{TransactionalID: k.TransactionalID}, nil
}

// TxnState is where a transactional id stands, numbered as on disk.
type TxnState int8

// The states of a transaction.
const (
	Empty TxnState = iota
	Ongoing
	PrepareCommit
	PrepareAbort
	CompleteCommit
	CompleteAbort
	Dead
	PrepareEpochFence
)

var txnStateNames = [...]string{
	"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence",
}

func (s TxnState) known() bool { return s >= Empty && s <= PrepareEpochFence }

// String returns the name that DescribeTransactions and ListTransactions use.
func (s TxnState) String() string {
	if !s.known() {
		return fmt.Sprintf("TxnState(%d)", int8(s))
	}
	return txnStateNames[s]
}

// MarshalText makes JSON show the state by name.
func (s TxnState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Txn is the state of one transactional id.
type Txn struct {
	ProducerID    int64      `json:"producerId"`
	ProducerEpoch int16      `json:"producerEpoch"`
	TimeoutMs     int32      `json:"timeoutMs"`
	State         TxnState   `json:"state"`
	Topics        []TxnTopic `json:"topics"` // not stored in state Empty
	UpdateTimeMs  int64      `json:"updateTimeMs"`
	StartTimeMs   int64      `json:"startTimeMs"` // -1 before the first transaction
	// ClientVersion is the level of Kafka 4's transaction.version at which the producer worked.
	ClientVersion int16 `json:"clientVersion,omitempty"`
	// When the epochs of a producer id run out, the prepared transaction names the next id, and the completed one the previous.
	PreviousProducerID *int64 `json:"previousProducerId,omitempty"`
	NextProducerID     *int64 `json:"nextProducerId,omitempty"`
}

// TxnTopic lists a transaction's partitions of one topic.
type TxnTopic struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

// Encode returns the record's value.
func (t Txn) Encode() ([]byte, error) {
	v := kmsg.NewTxnMetadataValue()
	v.ProducerID, v.ProducerEpoch, v.TimeoutMillis = t.ProducerID, t.ProducerEpoch, t.TimeoutMs
	v.State, v.LastUpdateTimestamp, v.StartTimestamp = kmsg.TransactionState(t.State), t.UpdateTimeMs, t.StartTimeMs
	if t.ClientVersion != 0 {
		v.Version, v.ClientTransactionVersion = newestTxnValueVersion, t.ClientVersion
	}
	if t.PreviousProducerID != nil {
		v.Version, v.PreviousProducerID = newestTxnValueVersion, *t.PreviousProducerID
	}
	if t.NextProducerID != nil {
		v.Version, v.NextProducerID, v.NextProducerEpoch = newestTxnValueVersion, *t.NextProducerID, 0
	}
	// Kafka reads the list in every other state, and fails on a null one.
	if t.State != Empty {
		v.Topics = make([]kmsg.TxnMetadataValueTopic, len(t.Topics))
		for i, topic := range t.Topics {
			v.Topics[i] = kmsg.TxnMetadataValueTopic{Topic: topic.Topic, Partitions: topic.Partitions}
		}
	}
	return encode("transaction", &v)
}

// WithoutTags returns as much of the state as a value of version 0 holds.
func (t Txn) WithoutTags() Txn {
	t.ClientVersion, t.PreviousProducerID, t.NextProducerID = 0, nil, nil
	return t
}

// DecodeTxn reads the value that goes with a [TxnKey].
func DecodeTxn(data []byte) (Txn, error) {
	v := kmsg.NewTxnMetadataValue()
	if err := decode("transaction", data, newestTxnValueVersion, &v); err != nil {
		return Txn{}, err
	}
	t := Txn{
		ProducerID: v.ProducerID, ProducerEpoch: v.ProducerEpoch, TimeoutMs: v.TimeoutMillis,
		State: TxnState(v.State), UpdateTimeMs: v.LastUpdateTimestamp, StartTimeMs: v.StartTimestamp,
		ClientVersion: v.ClientTransactionVersion,
	}
	if v.PreviousProducerID >= 0 {
		t.PreviousProducerID = new(v.PreviousProducerID)
	}
	if v.NextProducerID >= 0 {
		t.NextProducerID = new(v.NextProducerID)
	}
	if !t.State.known() {
		return Txn{}, fmt.Errorf("%w transaction: there is no state %d", ErrMalformed, v.State)
	}
	if t.State != Empty {
		for _, topic := range v.Topics {
			t.Topics = append(t.Topics, TxnTopic{Topic: topic.Topic, Partitions: topic.Partitions})
		}
	}
	return t, nil
}
