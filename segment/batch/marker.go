package batch

// Marker is the control record that ends a transaction in one partition.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// A marker's key is a version and a type; its value a version and the epoch.
const (
	abortType  = 0
	commitType = 1

	markerKeySize   = 4
	markerValueSize = 6
	// Markers are tiny and in practice never compressed.
	markerBudget = 64 << 10
)

// NewMarker returns the control batch that ends a producer's transaction, at offset 0.
func NewMarker(producerID int64, epoch int16, m Marker, timestampMs int64) Batch {
	var key [markerKeySize]byte
	var value [markerValueSize]byte
	if m.Commit {
		be.PutUint16(key[2:], commitType)
	}
	be.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	b := Builder{Producer: &Producer{ID: producerID, Epoch: epoch, BaseSequence: -1}, Transactional: true}
	b.Add(timestampMs, key[:], value[:])
	return b.build(controlFlag)
}

// Marker decodes a transaction marker. It fails with [ErrInvalidRecord] for
// anything else, including a control batch that compaction has emptied (its
// Count is 0) and the control records of KRaft's metadata log.
func (b Batch) Marker() (Marker, error) {
	if !b.IsControl() {
		return Marker{}, failf(ErrInvalidRecord, "not a control batch")
	}
	for r, err := range b.Records(markerBudget) {
		if err != nil {
			return Marker{}, err
		}
		return decodeMarker(r.Key, r.Value)
	}
	return Marker{}, failf(ErrInvalidRecord, "the control batch is empty")
}

// decodeMarker reads later versions as far as it knows them, as Kafka does.
func decodeMarker(key, value []byte) (Marker, error) {
	if len(key) < markerKeySize || int16(be.Uint16(key)) < 0 {
		return Marker{}, failf(ErrInvalidRecord, "malformed key in a control record")
	}
	kind := be.Uint16(key[2:])
	if kind != abortType && kind != commitType {
		return Marker{}, failf(ErrInvalidRecord, "control record of type %d is not a transaction marker", kind)
	}
	if len(value) < markerValueSize || int16(be.Uint16(value)) < 0 {
		return Marker{}, failf(ErrInvalidRecord, "malformed value in a transaction marker")
	}
	return Marker{Commit: kind == commitType, CoordinatorEpoch: int32(be.Uint32(value[2:]))}, nil
}
