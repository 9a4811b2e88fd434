package history

import (
	"errors"
	"slices"
	"testing"
)

var plain, accounts = Partition{Topic: "plain"}, Partition{Topic: "accounts"}

// sound has three plain records, a committed transaction of two and an aborted one.
func sound() *History {
	a := func(n int) Value { return Value{"a", n} }
	t := func(n int) Value { return Value{"t", n} }
	first, second := TransactionID{"t", 1}, TransactionID{"t", 2}
	batches := func() []Batch { return []Batch{{0, 0, 10}, {1, 0, 11}, {2, 1, 12}} }
	return &History{
		Writes: []Write{
			{Partition: plain, Value: a(0), Acknowledged: true, Offset: 0},
			{Partition: plain, Value: a(1), Acknowledged: true, Offset: 1},
			{Partition: plain, Value: a(2), Acknowledged: true, Offset: 2},
			{Partition: plain, Value: a(3)},
			{Partition: accounts, Value: t(0), Transaction: first, Acknowledged: true, Offset: 0},
			{Partition: accounts, Value: t(1), Transaction: first, Acknowledged: true, Offset: 1},
			{Partition: accounts, Value: t(2), Transaction: second, Acknowledged: true, Offset: 3},
		},
		Transactions: map[TransactionID]Outcome{first: Committed, second: Aborted},
		Reads:        []Read{{plain, Record{0, a(0)}, -1}, {plain, Record{1, a(1)}, 0}},
		Commits:      []Commit{{Offset: 1, Acknowledged: true}, {Offset: 2}, {Offset: 3, Acknowledged: true}, {Offset: 3, Fetched: true}},
		Logs: map[Partition]Log{
			plain:    {Records: []Record{{0, a(0)}, {1, a(1)}, {2, a(2)}}, Replicas: map[int32][]Batch{1: batches(), 2: batches()}},
			accounts: {Records: []Record{{0, t(0)}, {1, t(1)}}},
		},
	}
}

func (h *History) edit(p Partition, change func(*Log)) {
	log := h.Logs[p]
	change(&log)
	h.Logs[p] = log
}

func (h *History) add(p Partition, r Record) {
	h.edit(p, func(l *Log) { l.Records = append(l.Records, r) })
}

func (h *History) keepFirst(p Partition, count int) {
	h.edit(p, func(l *Log) { l.Records = l.Records[:count] })
}

// deleteKey has a tombstone follow the plain records, which share a key, and leaves those at the offsets kept.
func (h *History) deleteKey(acknowledged bool, kept ...int64) {
	h.Writes[3].Tombstone, h.Writes[3].Acknowledged, h.Writes[3].Offset = true, acknowledged, 3
	h.add(plain, Record{3, h.Writes[3].Value})
	h.edit(plain, func(l *Log) {
		l.Compacted = true
		l.Records = slices.DeleteFunc(l.Records, func(r Record) bool { return !slices.Contains(kept, r.Offset) })
	})
}

// fetchAfterRecreation commits offset 7 for a topic, and fetches an offset for the next topic of that name.
func fetchAfterRecreation(offset int64) func(*History) {
	return func(h *History) {
		h.Commits = append(h.Commits,
			Commit{Partition: Partition{Topic: "again/1"}, Offset: 7, Acknowledged: true},
			Commit{Partition: Partition{Topic: "again/2"}, Offset: offset, Fetched: true})
	}
}

func kindsOf(anomalies []Anomaly) (kinds []Kind) {
	for _, a := range anomalies {
		kinds = append(kinds, a.Kind)
	}
	return slices.Compact(kinds)
}

func TestCheck(t *testing.T) {
	first := TransactionID{"t", 1}
	for name, c := range map[string]struct {
		change func(*History)
		bugs   []Kind
	}{
		"nothing wrong":                {change: func(*History) {}},
		"a failed write that landed":   {change: func(h *History) { h.add(plain, Record{3, Value{"a", 3}}) }},
		"an acknowledged write lost":   {change: func(h *History) { h.keepFirst(plain, 2) }, bugs: []Kind{Lost}},
		"a committed transaction lost": {change: func(h *History) { h.keepFirst(accounts, 0) }, bugs: []Kind{Lost}},
		"a failed write read, then lost": {
			change: func(h *History) { h.Reads = append(h.Reads, Read{plain, Record{3, Value{"a", 3}}, 2}) }, bugs: []Kind{Lost},
		},
		"retention": {change: func(h *History) {
			h.edit(plain, func(l *Log) { l.Trimmed, l.Start, l.Records, l.Replicas[1] = true, 1, l.Records[1:], l.Replicas[1][1:] })
		}},
		"a log start that moves without retention": {change: func(h *History) {
			h.edit(plain, func(l *Log) { l.Start, l.Records, l.Replicas[1] = 1, l.Records[1:], l.Replicas[1][1:] })
		}, bugs: []Kind{Diverged, Lost}},
		"compaction": {change: func(h *History) {
			h.edit(plain, func(l *Log) {
				l.Compacted, l.Records, l.Replicas[1] = true, l.Records[2:], []Batch{{0, 0, 99}, {2, 1, 12}}
			})
		}},
		"compaction that drops a key's last value": {change: func(h *History) {
			h.Writes[0].Key = "only"
			h.edit(plain, func(l *Log) { l.Compacted, l.Records = true, l.Records[2:] })
		}, bugs: []Kind{Lost}},
		"a duplicate":    {change: func(h *History) { h.add(plain, Record{3, Value{"a", 2}}) }, bugs: []Kind{Duplicated}},
		"foreign record": {change: func(h *History) { h.add(plain, Record{3, Value{"t", 0}}) }, bugs: []Kind{Phantom}},
		"an offset given twice": {
			change: func(h *History) { h.Writes[3].Acknowledged, h.Writes[3].Offset = true, 2 }, bugs: []Kind{Lost, Conflict},
		},
		"writes out of order": {change: func(h *History) {
			h.Writes[3].Acknowledged, h.Writes[3].Offset, h.Writes[2].Offset = true, 2, 3
			h.edit(plain, func(l *Log) { l.Records = append(l.Records[:2], Record{2, Value{"a", 3}}, Record{3, Value{"a", 2}}) })
		}, bugs: []Kind{Reordered}},
		"a consumer that goes back": {change: func(h *History) { h.Reads[1].Previous = 1 }, bugs: []Kind{Reordered}},
		"a consumer that skips":     {change: func(h *History) { h.Reads[1].Previous = -1 }, bugs: []Kind{Skipped}},
		"an aborted read":           {change: func(h *History) { h.add(accounts, Record{3, Value{"t", 2}}) }, bugs: []Kind{AbortedRead}},
		"a transaction in doubt that aborted": {change: func(h *History) {
			h.Transactions[first] = Unknown
			h.keepFirst(accounts, 0)
		}},
		"half of a transaction in doubt": {change: func(h *History) {
			h.Transactions[first] = Unknown
			h.keepFirst(accounts, 1)
		}, bugs: []Kind{PartialRead}},
		"a commit in doubt that lands late": {change: func(h *History) { h.Commits[3].Offset = 2 }},
		"a commit that is undone":           {change: func(h *History) { h.Commits[3].Offset = 1 }, bugs: []Kind{CommitMovedBack}},
		"a replica with other bytes":        {change: func(h *History) { h.Logs[plain].Replicas[2][1].CRC++ }, bugs: []Kind{Diverged}},
		"a replica that stays behind":       {change: func(h *History) { h.Logs[plain].Replicas[2] = nil }, bugs: []Kind{Diverged}},
		"no recovery":                       {change: func(h *History) { h.Stall, h.Logs = errors.New("no leader"), nil }, bugs: []Kind{NoRecovery}},
		"a tombstone after its values":      {change: func(h *History) { h.deleteKey(true, 0, 1, 2, 3) }},
		"a tombstone gone with its values":  {change: func(h *History) { h.deleteKey(true) }},
		"a tombstone gone before a value":   {change: func(h *History) { h.deleteKey(true, 2) }, bugs: []Kind{Resurrected}},
		"a deletion that failed":            {change: func(h *History) { h.deleteKey(false, 2) }},
		"a key written again after its deletion, and lost": {change: func(h *History) {
			h.deleteKey(true)
			h.Writes = append(h.Writes, Write{Partition: plain, Value: Value{"a", 4}, Acknowledged: true, Offset: 4})
		}, bugs: []Kind{Lost}},
		"a transaction that stays open, and hides a tombstone": {change: func(h *History) {
			h.deleteKey(true, 0)
			h.edit(plain, func(l *Log) { l.Stable, l.End = 1, 4 })
		}, bugs: []Kind{Stuck}},
		"a loss ahead of a transaction that stays open": {change: func(h *History) {
			h.keepFirst(plain, 1)
			h.edit(plain, func(l *Log) { l.Stable, l.End = 2, 3 })
		}, bugs: []Kind{Lost, Stuck}},
		"records missing from the middle": {change: func(h *History) {
			h.edit(plain, func(l *Log) { l.Records = slices.Delete(l.Records, 1, 2) })
		}, bugs: []Kind{Lost}},
		"a new topic without an offset":          {change: fetchAfterRecreation(-1)},
		"a new topic with the old one's offset":  {change: fetchAfterRecreation(7), bugs: []Kind{Inherited}},
		"a new topic with an offset of nobody's": {change: fetchAfterRecreation(3), bugs: []Kind{CommitMovedBack}},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			c.change(h)
			if bugs := Check(h); !slices.Equal(kindsOf(bugs), c.bugs) {
				t.Errorf("found %v, want %v", bugs, c.bugs)
			}
		})
	}
}
