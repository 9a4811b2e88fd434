package wire

import "github.com/twmb/franz-go/pkg/kbin"

// FetchResponse is the answer to a FetchRequest, without the records themselves.
type FetchResponse struct {
	ThrottleMs int32
	ErrorCode  int16
	SessionID  int32
	Partitions []FetchResult
	Nodes      []Node
}

// FetchResult is the outcome for one partition.
type FetchResult struct {
	FetchKey
	ErrorCode        int16
	HighWatermark    int64
	LastStableOffset int64
	LogStartOffset   int64
	Aborted          []AbortedTxn // nil is sent as null
	PreferredReplica int32
	Diverging        *EpochEnd
	Leader           *Leader
	CatchUp          *CatchUp
	RecordsLen       int
}

// AbortedTxn tells a read_committed consumer which records to skip.
type AbortedTxn struct {
	ProducerID, FirstOffset int64
}

// EpochEnd is the offset at which a leader epoch ends.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// AppendTo appends the response's body. Where the records of Partitions[i]
// belong it calls records, which either appends them or notes the place, so
// that they can be sent straight from their file.
func (r *FetchResponse) AppendTo(dst []byte, version int16, records func(dst []byte, i int) []byte) []byte {
	e := encoding{version >= firstFlexibleFetch}
	if version >= 1 {
		dst = kbin.AppendInt32(dst, r.ThrottleMs)
	}
	if version >= 7 {
		dst = kbin.AppendInt16(dst, r.ErrorCode)
		dst = kbin.AppendInt32(dst, r.SessionID)
	}
	results := r.Partitions
	sameTopic := func(i, j int) bool {
		return results[i].TopicID == results[j].TopicID && results[i].Topic == results[j].Topic
	}
	dst = e.count(dst, countRuns(len(results), sameTopic))
	runs(len(results), sameTopic, func(from, to int) {
		if version >= FirstFetchWithTopicID {
			dst = kbin.AppendUuid(dst, results[from].TopicID)
		} else {
			dst = e.text(dst, results[from].Topic)
		}
		dst = e.count(dst, to-from)
		for i := from; i < to; i++ {
			dst = results[i].appendHead(dst, e, version)
			if results[i].RecordsLen > 0 {
				dst = records(dst, i)
			}
			dst = results[i].appendTags(dst, e, version)
		}
		dst = e.noTags(dst)
	})
	if version < FirstFetchWithLeader {
		return e.noTags(dst)
	}
	return appendNodesTag(dst, e, r.Nodes)
}

func (p *FetchResult) appendHead(dst []byte, e encoding, version int16) []byte {
	dst = kbin.AppendInt32(dst, p.Index)
	dst = kbin.AppendInt16(dst, p.ErrorCode)
	dst = kbin.AppendInt64(dst, p.HighWatermark)
	if version >= 4 {
		dst = kbin.AppendInt64(dst, p.LastStableOffset)
		if version >= 5 {
			dst = kbin.AppendInt64(dst, p.LogStartOffset)
		}
		dst = p.appendAborted(dst, e)
	}
	if version >= 11 {
		dst = kbin.AppendInt32(dst, p.PreferredReplica)
	}
	return e.count(dst, p.RecordsLen) // never null: librdkafka rejects that
}

func (p *FetchResult) appendAborted(dst []byte, e encoding) []byte {
	if p.Aborted == nil {
		return e.count(dst, -1)
	}
	dst = e.count(dst, len(p.Aborted))
	for _, txn := range p.Aborted {
		dst = kbin.AppendInt64(dst, txn.ProducerID)
		dst = kbin.AppendInt64(dst, txn.FirstOffset)
		dst = e.noTags(dst)
	}
	return dst
}

func (p *FetchResult) appendTags(dst []byte, e encoding, version int16) []byte {
	if !e.flexible {
		return dst
	}
	countAt := len(dst)
	dst = append(dst, 0)
	if p.Diverging != nil {
		dst[countAt]++
		dst = append(dst, 0, 4+8+1)
		dst = kbin.AppendInt32(dst, p.Diverging.Epoch)
		dst = kbin.AppendInt64(dst, p.Diverging.EndOffset)
		dst = append(dst, 0)
	}
	if p.Leader != nil && version >= FirstFetchWithLeader {
		dst[countAt]++
		dst = appendLeaderTag(dst, 1, p.Leader)
	}
	if p.CatchUp != nil {
		dst[countAt]++
		dst = p.CatchUp.appendTag(dst)
	}
	return dst
}
