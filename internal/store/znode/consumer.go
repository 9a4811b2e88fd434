package znode

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// ErrGroupName means that a group's name cannot be part of a znode path.
var ErrGroupName = errors.New("the group name cannot be stored in ZooKeeper")

func offsetPath(group string, p kafka.Partition) (string, error) {
	if strings.Contains(group, "/") || store.CheckPath(store.Join(consumersPath, group)) != nil {
		return "", ErrGroupName
	}
	if err := kafka.CheckTopic(p.Topic); err != nil {
		return "", err
	}
	return consumersPath + "/" + group + "/offsets/" + p.Topic + "/" + decimal(p.Index), nil
}

// SetConsumerOffset stores an offset where OffsetCommit v0 keeps it.
func SetConsumerOffset(ctx context.Context, s store.Store, group string, p kafka.Partition, offset int64) error {
	node, err := offsetPath(group, p)
	if err != nil {
		return err
	}
	data := strconv.AppendInt(nil, offset, 10)
	for {
		_, err := s.Multi(ctx, store.Set(node, data, store.AnyVersion))
		if errors.Is(err, store.ErrNoNode) {
			err = ensure(ctx, s, []string{path.Dir(node)}, store.Create(node, data, store.Persistent))
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, store.ErrNodeExists) {
			return fmt.Errorf("write %s: %w", node, err)
		}
	}
}

// ConsumerOffset returns the offset that [SetConsumerOffset] stored. Without one the error is
// [store.ErrNoNode], and so it is for one that was stored before the topic of this origin was created.
func ConsumerOffset(ctx context.Context, s store.Store, group string, p kafka.Partition, origin Origin) (int64, error) {
	node, err := offsetPath(group, p)
	if err != nil {
		return -1, err
	}
	offset, stat, err := read(ctx, s, node, func(data []byte) (int64, error) { return decodeDecimal(data, 64) })
	if err == nil && stat.Mzxid < origin.Czxid {
		return -1, fmt.Errorf("%s is of a deleted topic: %w", node, store.ErrNoNode)
	}
	return offset, err
}
