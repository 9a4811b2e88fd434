package logcmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
)

// recordBudget bounds what one batch may expand to.
const recordBudget = 1 << 30

type batchLine struct {
	place
	BaseOffset      int64  `json:"baseOffset"`
	LastOffset      int64  `json:"lastOffset"`
	Count           int32  `json:"count"`
	Bytes           int    `json:"bytes"`
	Magic           int8   `json:"magic"`
	Codec           string `json:"codec"`
	CRC             uint32 `json:"crc"`
	LeaderEpoch     int32  `json:"leaderEpoch"`
	MaxTimestampMs  int64  `json:"maxTimestampMs"`
	LogAppendTime   bool   `json:"logAppendTime"`
	ProducerID      int64  `json:"producerId"`
	ProducerEpoch   int16  `json:"producerEpoch"`
	BaseSequence    int32  `json:"baseSequence"`
	Transactional   bool   `json:"transactional"`
	Control         bool   `json:"control"`
	Marker          string `json:"marker,omitempty"`
	Coordinator     *int32 `json:"coordinatorEpoch,omitempty"`
	DeleteHorizonMs *int64 `json:"deleteHorizonMs,omitempty"`
}

func describeBatch(item repair.Item) batchLine {
	b := item.Batch
	line := batchLine{
		place: placeOf("batch", item), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(), Count: b.Count(), Bytes: b.Size(),
		Magic: b.Magic(), Codec: b.Codec().String(), CRC: b.CRC(), LeaderEpoch: b.LeaderEpoch(), MaxTimestampMs: b.MaxTimestamp(),
		LogAppendTime: b.IsLogAppendTime(), ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence(),
		Transactional: b.IsTransactional(), Control: b.IsControl(),
	}
	if b.IsWrapper() { // Its header tells neither its first offset nor its count.
		line.Count = 0
		for record, err := range b.Records(recordBudget) {
			if err == nil {
				line.BaseOffset = min(line.BaseOffset, record.Offset)
				line.Count++
			}
		}
	}
	if ms, ok := b.DeleteHorizon(); ok {
		line.DeleteHorizonMs = &ms
	}
	if !b.IsControl() {
		return line
	}
	if m, err := b.Marker(); err == nil {
		line.Marker, line.Coordinator = "abort", &m.CoordinatorEpoch
		if m.Commit {
			line.Marker = "commit"
		}
	}
	return line
}

// text leaves out what does not apply.
func (l batchLine) text(w io.Writer) {
	fmt.Fprintf(w, "batch offsets=%d..%d count=%d position=%d bytes=%d magic=%d codec=%s leaderEpoch=%d maxTime=%s",
		l.BaseOffset, l.LastOffset, l.Count, *l.Position, l.Bytes, l.Magic, l.Codec, l.LeaderEpoch, cli.Time(l.MaxTimestampMs))
	if l.LogAppendTime {
		fmt.Fprint(w, " logAppendTime")
	}
	if l.ProducerID != batch.NoProducerID {
		fmt.Fprintf(w, " producerId=%d producerEpoch=%d", l.ProducerID, l.ProducerEpoch)
	}
	if l.ProducerID != batch.NoProducerID && l.BaseSequence >= 0 {
		fmt.Fprint(w, " baseSequence=", l.BaseSequence)
	}
	switch {
	case l.Marker != "":
		fmt.Fprintf(w, " marker=%s coordinatorEpoch=%d", l.Marker, *l.Coordinator)
	case l.Control:
		fmt.Fprint(w, " control")
	case l.Transactional:
		fmt.Fprint(w, " transactional")
	}
	if l.DeleteHorizonMs != nil {
		fmt.Fprint(w, " deleteHorizon=", cli.Time(*l.DeleteHorizonMs))
	}
}

func (d *dumper) showBatch(item repair.Item) error {
	line := describeBatch(item)
	if err := d.print(item, line, line.text); err != nil || !d.records || line.Marker != "" {
		return err
	}
	for record, err := range item.Batch.Records(recordBudget) {
		if err != nil {
			return d.showProblem(item, err.Error())
		}
		if !d.selection.Holds(record.Offset, record.Timestamp) {
			continue
		}
		line := describeRecord(record, cmp.Or(d.topic, item.Topic))
		if err := d.print(item, line, line.text); err != nil {
			return err
		}
	}
	return nil
}

type recordLine struct {
	Type        string       `json:"type"`
	Offset      int64        `json:"offset"`
	TimestampMs int64        `json:"timestampMs"`
	Key         cli.Data     `json:"key"`
	Value       cli.Data     `json:"value"`
	Headers     []headerLine `json:"headers,omitempty"`
	Decoded     *decoded     `json:"decoded,omitempty"`
	Undecodable string       `json:"undecodable,omitempty"`
}

type headerLine struct {
	Key   cli.Data `json:"key"`
	Value cli.Data `json:"value"`
}

// decoded is a record of one of the coordinators' topics.
type decoded struct {
	Kind  string          `json:"kind"`
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

func describeRecord(r batch.Record, topic string) recordLine {
	line := recordLine{Type: "record", Offset: r.Offset, TimestampMs: r.Timestamp, Key: r.Key, Value: r.Value}
	for h := range r.Headers() {
		line.Headers = append(line.Headers, headerLine{Key: h.Key, Value: h.Value})
	}
	var err error
	if line.Decoded, err = decodeRecord(r, topic); err != nil {
		line.Undecodable = err.Error()
	}
	return line
}

// decodeRecord returns nil for a topic whose records are the clients' own.
func decodeRecord(r batch.Record, topic string) (*decoded, error) {
	switch topic {
	case coordrecord.TransactionsTopic:
		key, err := coordrecord.DecodeTxnKey(r.Key)
		if err != nil {
			return nil, err
		}
		return decodeValue("transaction", key, r.Value, coordrecord.DecodeTxn)
	case coordrecord.ShareStateTopic:
		key, kind, err := coordrecord.DecodeShareStateKey(r.Key)
		if err != nil {
			return nil, err
		}
		if kind == coordrecord.ShareUpdateKind {
			return decodeValue("share-update", key, r.Value, coordrecord.DecodeShareUpdate)
		}
		return decodeValue("share-snapshot", key, r.Value, coordrecord.DecodeShareSnapshot)
	case coordrecord.OffsetsTopic:
		key, err := coordrecord.DecodeKey(r.Key)
		if err != nil {
			return nil, err
		}
		switch key := key.(type) {
		case coordrecord.GroupKey:
			return decodeValue("group", key, r.Value, coordrecord.DecodeGroup)
		case coordrecord.ModernKey:
			return decodeValue(key.Type.String(), key, r.Value, key.DecodeValue)
		default:
			return decodeValue("offset", key, r.Value, coordrecord.DecodeOffset)
		}
	}
	return nil, nil
}

func decodeValue[K, V any](kind string, key K, data []byte, decode func([]byte) (V, error)) (_ *decoded, err error) {
	var value *V // nil for a tombstone
	if data != nil {
		value = new(V)
		if *value, err = decode(data); err != nil {
			return nil, err
		}
	}
	d := &decoded{Kind: kind}
	if d.Key, err = json.Marshal(key); err == nil {
		d.Value, err = json.Marshal(value)
	}
	return d, err
}

func (l recordLine) text(w io.Writer) {
	fmt.Fprintf(w, "  record offset=%d time=%s", l.Offset, cli.Time(l.TimestampMs))
	if l.Decoded != nil {
		fmt.Fprintf(w, " kind=%s key=%s value=%s", l.Decoded.Kind, l.Decoded.Key, l.Decoded.Value)
	} else {
		fmt.Fprintf(w, " key=%v value=%v", l.Key, l.Value)
	}
	for _, h := range l.Headers {
		fmt.Fprintf(w, " header[%v]=%v", h.Key, h.Value)
	}
	if l.Undecodable != "" {
		fmt.Fprintf(w, " (%s)", l.Undecodable)
	}
}
