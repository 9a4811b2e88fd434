package api

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/quota"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const (
	acksNone, acksLeader, acksAll = 0, 1, -1

	firstProduceWithBatches = 3
	firstProduceWithZstd    = 7

	// Scratch space that an unusually large request has grown is not kept.
	keptPartitions = 1024
	// A write below smallWriteBytes costs mostly its system call, so it pays to join many.
	smallWriteBytes = 8 << 10
)

// producer stages the Produce requests that arrive together, so that each
// partition takes one write for all of them.
type producer struct {
	*session
	request  wire.ProduceRequest
	appender replica.Appender
	response wire.ProduceResponse

	client   engine.Client // its ID points into the last staged request
	requests quota.Meter   // of the last staged request that awaits a reply

	began   stats.Moment // when the first request was staged
	staged  []produceReply
	writes  []replica.Write
	targets []kafka.Partition // of writes, index for index
}

func (s *session) produce(header wire.Header, body []byte) error {
	if s.producer == nil {
		s.producer = s.spareProducer.Get()
		s.producer.session = s
	}
	p, req := s.producer, &s.producer.request
	defer p.forgetRequest()
	if err := s.decodeStream(body, func(maxPartitions int) (int, error) {
		err := req.Decode(body, header.Version, maxPartitions)
		return len(req.Partitions), err
	}); err != nil {
		return err
	}
	s.conn.WidenTurns(len(req.Partitions) > 1 && len(body)/len(req.Partitions) < smallWriteBytes)
	if len(p.staged) > 0 && p.staged[0].acks != req.Acks {
		if err := p.commit(); err != nil {
			return err
		}
	}
	if len(p.staged) == 0 {
		p.began = stats.Now()
	}
	first := len(p.writes)
	v2 := req.HasTransactionalID && header.Version >= firstProduceOfV2
	p.stageWrites(&header, v2)
	if v2 || req.HasTransactionalID && s.VerifyTransactions() {
		if err := p.verify(first); err != nil {
			return err
		}
	}
	p.client = s.call.producingClient()
	p.staged = append(p.staged, produceReply{
		session: s, correlationID: header.CorrelationID, version: header.Version, flexible: s.flexible,
		acks: req.Acks, timeout: time.Duration(req.TimeoutMs) * time.Millisecond, count: len(req.Partitions),
		throttleMs: s.throttle(s.meter(&s.call, quota.Produce).Charge(float64(len(body)))),
	})
	if req.Acks != acksNone {
		p.requests = s.meter(&s.call, quota.Request)
	}
	// A reservation ends with its request.
	if s.conn.Reserved() || len(p.writes) >= keptPartitions/2 || s.conn.ParkingFull() {
		return p.commit()
	}
	return nil
}

// stageWrites adds a write for each partition of the decoded request.
func (p *producer) stageWrites(header *wire.Header, v2 bool) {
	s, req := p.session, &p.request
	cloned := ""
	transactionDenial := s.authorizeTransactionalRecords(req)
	if header.Version >= wire.FirstProduceWithTopicID {
		s.nameTopics(req.Partitions)
	}
	for i := range req.Partitions {
		data := &req.Partitions[i]
		id := data.Partition
		if header.Version >= wire.FirstProduceWithTopicID && id.Topic == "" {
			s.Replicas.ExpectRetries()
			p.writes = append(p.writes, replica.Write{TopicID: data.TopicID, Err: cmp.Or[error](transactionDenial, kerr.UnknownTopicID)})
			p.targets = append(p.targets, id)
			continue
		}
		partition, err := s.Replicas.Partition(id)
		if err == nil {
			id, err = partition.ID(), checkProduce(header, req, data)
		} else {
			if cloned != id.Topic {
				cloned = strings.Clone(id.Topic) // the reply may outlive the request's buffer
			}
			id.Topic = cloned
		}
		if denial := s.call.authorizeTopicUnless(transactionDenial, kmsg.ACLOperationWrite, id.Topic); denial != nil {
			partition, err = nil, denial
		}
		if err != nil {
			s.Replicas.ExpectRetries()
		}
		p.writes = append(p.writes, replica.Write{Partition: partition, TopicID: data.TopicID, Records: data.Records, TransactionV2: v2, Err: err})
		p.targets = append(p.targets, id)
	}
}

// nameTopics looks up the topics' ids. One that is unknown leaves the name empty.
func (s *session) nameTopics(partitions []wire.ProducePartition) {
	var topic *metadata.Topic
	for i := range partitions {
		data := &partitions[i]
		if topic == nil || topic.ID != data.TopicID {
			topic = s.Metadata.TopicByID(data.TopicID)
		}
		if topic != nil {
			data.Topic = topic.Name
		}
	}
}

// forgetRequest lets go of the request's buffer, which the decoded fields point into.
func (p *producer) forgetRequest() {
	clear(p.request.Partitions)
	if cap(p.request.Partitions) > keptPartitions {
		p.request.Partitions = nil
	}
	p.request.TransactionalID = ""
}

func (s *session) authorizeTransactionalRecords(req *wire.ProduceRequest) error {
	if !req.HasTransactionalID || !s.call.guarded() || !slices.ContainsFunc(req.Partitions, startsTransactional) {
		return nil
	}
	return s.call.authorizeTransaction(kmsg.ACLOperationWrite, req.TransactionalID)
}

func startsTransactional(data wire.ProducePartition) bool {
	first, _, err := batch.Next(data.Records)
	return err == nil && first.IsTransactional()
}

// checkProduce judges what depends on the request. The engine judges the records themselves.
func checkProduce(header *wire.Header, req *wire.ProduceRequest, data *wire.ProducePartition) error {
	first, rest, err := batch.Next(data.Records)
	if header.Version >= firstProduceWithBatches {
		if err := checkSingleBatch(header.Version, first, rest, err); err != nil {
			return err
		}
	}
	switch {
	case err == nil && first.IsTransactional() && !req.HasTransactionalID:
		return kerr.TransactionalIDAuthorizationFailed
	case req.Acks != acksNone && req.Acks != acksLeader && req.Acks != acksAll:
		return kerr.InvalidRequiredAcks
	case metadata.IsInternal(data.Topic) && header.ClientID != coordrecord.AdminClientID:
		return errcode.New(kerr.InvalidTopicException, "clients cannot write to the internal topic %s", data.Topic)
	default:
		return nil
	}
}

func checkSingleBatch(version int16, first batch.Batch, rest []byte, err error) error {
	switch {
	case errors.Is(err, batch.ErrPartial):
		return errcode.New(kerr.InvalidRecord, "the partition's data holds no whole batch")
	case err != nil:
		return err
	case first.Magic() != 2:
		return errcode.New(kerr.InvalidRecord, "Produce v%d carries magic 2, not magic %d", version, first.Magic())
	case first.Codec() == batch.Zstd && version < firstProduceWithZstd:
		return errcode.New(kerr.UnsupportedCompressionType, "zstd needs Produce v%d, not v%d", firstProduceWithZstd, version)
	case len(rest) == 0:
		return nil
	}
	if _, _, err := batch.Next(rest); !errors.Is(err, batch.ErrPartial) {
		return errcode.New(kerr.InvalidRecord, "a Produce request carries one batch for a partition, not more")
	}
	return nil
}

// commit appends what is staged, and replies or parks. The requests' buffer is free afterwards.
func (p *producer) commit() error {
	if len(p.staged) == 0 {
		return nil
	}
	defer p.reset()
	watch := startStopwatch(p.requests)
	p.appender.Append(p.writes, replica.AppendOptions{
		AllAcks:             p.staged[0].acks == acksAll,
		RequireVerification: p.VerifyTransactions(),
		Client:              p.client,
	})
	throttleMs, parked := p.throttle(watch.charge(watch.elapsed())), p.conn.Parked()
	writes, targets, answered := p.writes, p.targets, len(p.staged)
	for i := range p.staged {
		reply := &p.staged[i]
		reply.throttleMs = max(reply.throttleMs, throttleMs)
		reply.writes, writes = writes[:reply.count], writes[reply.count:]
		reply.targets, targets = targets[:reply.count], targets[reply.count:]
		parked = parked || !reply.Ready()
		if parked {
			p.park(reply)
			answered--
		} else if err := reply.write(p.conn.Writer(), &p.response); err != nil {
			replica.Await(p.conn.Context(), writes, time.Now()) // what was appended must still be synced
			return err
		}
	}
	if answered > 0 {
		p.counters.Of(kmsg.Produce).Latency.Observe(p.began.Elapsed(), answered)
	}
	return nil
}

func (p *producer) park(reply *produceReply) {
	reply.began, reply.deadline = p.began, time.Now().Add(reply.timeout)
	p.conn.Park(reply.parked())
}

func (p *producer) reset() {
	p.client, p.requests = engine.Client{}, quota.Meter{}
	clear(p.staged)
	clear(p.writes)
	p.staged, p.writes, p.targets = p.staged[:0], p.writes[:0], p.targets[:0]
	if cap(p.writes) > keptPartitions {
		p.staged, p.writes, p.targets, p.response.Partitions = nil, nil, nil, nil
	}
}

// producingClient is who is charged with the producers that a request brings to a log.
func (c *call) producingClient() engine.Client {
	return engine.Client{Principal: c.principal, Host: c.peer.Addr(), ID: c.ClientID}
}
