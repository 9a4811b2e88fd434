package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Log returns a partition's log, or fails with ErrNoLog or ErrOffline.
func (e *Engine) Log(p Partition) (*Log, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if l := e.current[p]; l != nil {
		if err := l.check(); errors.Is(err, ErrOffline) {
			return nil, err
		}
		return l, nil
	}
	if a, ok := e.absent[p]; ok {
		return nil, a.err
	}
	return nil, fmt.Errorf("%w: %s", ErrNoLog, p)
}

// Logs returns the logs that are in service, in order of name. Future logs are not among them.
func (e *Engine) Logs() []*Log {
	e.mu.RLock()
	logs := slices.Collect(maps.Values(e.current))
	e.mu.RUnlock()
	logs = slices.DeleteFunc(logs, func(l *Log) bool { return l.check() != nil })
	slices.SortFunc(logs, func(a, b *Log) int { return a.partition.Compare(b.partition) })
	return logs
}

// TopicLogs returns the logs of one topic, in no order.
func (e *Engine) TopicLogs(topic string) []*Log {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.byTopic[topic]))
}

func (e *Engine) setCurrentLocked(l *Log) {
	p := l.partition
	if e.byTopic[p.Topic] == nil {
		e.byTopic[p.Topic] = map[int32]*Log{}
	}
	e.current[p], e.byTopic[p.Topic][p.Index] = l, l
}

// Damaged lists the logs that were set aside at load, because data that had been synced is damaged.
func (e *Engine) Damaged() []Partition {
	e.mu.RLock()
	defer e.mu.RUnlock()
	var damaged []Partition
	for p, a := range e.absent {
		if a.damaged {
			damaged = append(damaged, p)
		}
	}
	slices.SortFunc(damaged, Partition.Compare)
	return damaged
}

func (e *Engine) logCount() int {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.current)
}
