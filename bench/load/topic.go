package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

// The timestamps that ask ListOffsets for a log's ends.
const earliest, latest = -2, -1

// partition is one of the topic's, as it was before the run.
type partition struct {
	index      int32
	leader     string
	start, end int64
}

// admin makes the requests that come before and after a run.
type admin struct {
	*Options
	clients map[string]*wire.Client
	created bool
}

func (a *admin) at(address string) *wire.Client {
	if a.clients[address] == nil {
		dial := func(ctx context.Context) (net.Conn, error) { return a.Dial(ctx, address) }
		a.clients[address] = wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: clientID, Timeout: a.Patience})
	}
	return a.clients[address]
}

func (a *admin) close() {
	for _, client := range a.clients {
		client.Close()
	}
}

// retry repeats an attempt that fails as it does while a topic is new. Its pauses grow, so that asking does not slow the broker.
func (a *admin) retry(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; time.Sleep(2*time.Millisecond + time.Since(began)/50) {
		if err := attempt(); !kerr.IsRetriable(err) || time.Since(began) > a.Patience || ctx.Err() != nil {
			return err
		}
	}
}

// findTopic creates the topic if it has to, and waits until each leader answers.
func (a *admin) findTopic(ctx context.Context) (partitions []partition, err error) {
	view, brokers, err := a.describe(ctx, a.Brokers...)
	if err != nil {
		return nil, err
	}
	if view.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		if a.Mode == Fetch {
			return nil, errors.New("it does not exist; produce to it first")
		}
		if err := a.create(ctx, brokers[view.ControllerID]); err != nil {
			return nil, fmt.Errorf("creating it: %w", err)
		}
		a.created = true
	}
	err = a.retry(ctx, func() (err error) {
		partitions, err = a.readPartitions(ctx)
		return err
	})
	return partitions, err
}

// describe returns the view of the first broker that answers.
func (a *admin) describe(ctx context.Context, addresses ...string) (view *kmsg.MetadataResponse, brokers map[int32]string, failures error) {
	req := &kmsg.MetadataRequest{Version: 7, Topics: []kmsg.MetadataRequestTopic{{Topic: &a.Topic}}}
	for _, address := range addresses {
		view, err := req.RequestWith(ctx, a.at(address))
		if err == nil && len(view.Topics) != 1 {
			err = fmt.Errorf("it describes %d topics", len(view.Topics))
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("broker %s: %w", address, err))
			continue
		}
		brokers = map[int32]string{}
		for _, b := range view.Brokers {
			brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		}
		return view, brokers, nil
	}
	return nil, nil, failures
}

func (a *admin) create(ctx context.Context, controller string) error {
	if controller == "" {
		return errors.New("the cluster has no controller")
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: a.Topic, NumPartitions: int32(a.Partitions), ReplicationFactor: int16(a.Replicas)}
	for name, value := range a.TopicSettings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := &kmsg.CreateTopicsRequest{
		Version: 4, TimeoutMillis: int32(a.Patience.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{topic},
	}
	resp, err := req.RequestWith(ctx, a.at(controller))
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			if t.ErrorMessage != nil {
				return fmt.Errorf("%w (%q)", err, *t.ErrorMessage)
			}
			return err
		}
	}
	return nil
}

func (a *admin) readPartitions(ctx context.Context) ([]partition, error) {
	view, brokers, err := a.describe(ctx, a.Brokers...)
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(view.Topics[0].ErrorCode); err != nil {
		return nil, err
	}
	partitions := make([]partition, len(view.Topics[0].Partitions))
	for _, p := range view.Topics[0].Partitions {
		if uint(p.Partition) < uint(len(partitions)) {
			partitions[p.Partition] = partition{index: p.Partition, leader: brokers[p.Leader]}
		}
	}
	for _, p := range partitions {
		if p.leader == "" {
			return nil, kerr.LeaderNotAvailable
		}
	}
	starts, err := a.offsets(ctx, partitions, earliest)
	if err != nil {
		return nil, err
	}
	if len(brokers) > 1 {
		if err := a.checkLeadersList(ctx, partitions); err != nil {
			return nil, err
		}
	}
	ends, err := a.offsets(ctx, partitions, latest)
	for i, p := range partitions {
		partitions[i].start, partitions[i].end = starts[p.index], ends[p.index]
	}
	return partitions, err
}

// checkLeadersList fails while a leader does not list the topic. Kafka gives offsets as soon as it leads a
// partition, but takes no records until the controller has also updated its metadata.
func (a *admin) checkLeadersList(ctx context.Context, partitions []partition) error {
	for leader := range byLeader(partitions) {
		view, _, err := a.describe(ctx, leader)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(view.Topics[0].ErrorCode); err != nil {
			return fmt.Errorf("broker %s: %w", leader, err)
		}
	}
	return nil
}

func (a *admin) offsets(ctx context.Context, partitions []partition, timestamp int64) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	for _, led := range byLeader(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: a.Topic}
		for _, p := range led {
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp,
			})
		}
		req := &kmsg.ListOffsetsRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{topic}}
		resp, err := req.RequestWith(ctx, a.at(led[0].leader))
		if err != nil {
			return nil, fmt.Errorf("the leader that is advertised as %s: %w", led[0].leader, err)
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
				}
				offsets[p.Partition] = p.Offset
			}
		}
	}
	for _, p := range partitions {
		if _, told := offsets[p.index]; !told {
			return nil, fmt.Errorf("the leader of partition %d gives no offset for it", p.index)
		}
	}
	return offsets, nil
}

func byLeader(partitions []partition) map[string][]partition {
	groups := map[string][]partition{}
	for _, p := range partitions {
		groups[p.leader] = append(groups[p.leader], p)
	}
	return groups
}

func (a *admin) newProducerID(ctx context.Context, address string) (id int64, err error) {
	err = a.retry(ctx, func() error {
		resp, err := (&kmsg.InitProducerIDRequest{Version: 1, TransactionTimeoutMillis: 1}).RequestWith(ctx, a.at(address))
		if err != nil {
			return err
		}
		id = resp.ProducerID
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	return id, err
}
