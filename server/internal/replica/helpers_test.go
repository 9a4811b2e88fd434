package replica

import (
	"context"
	"log/slog"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/reconcile"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// The tests run in synctest bubbles. They play the controller and the network,
// so nothing moves between nodes unless the test moves it.

var (
	t0       = kafka.Partition{Topic: "t"}
	topicID  = kafka.TopicID{1}
	anyEpoch = wire.FetchPosition{LeaderEpoch: noEpoch, LastFetchedEpoch: noEpoch}
	leaders  = map[int32]peer.Address{1: {ID: 1}, 2: {ID: 2}, 3: {ID: 3}}
)

const maxLag = 30 * time.Second // the default

// call is a request that waits for the test's answer.
type call struct {
	req    kmsg.Request
	answer chan kmsg.Response // nil breaks the connection
}

func (c call) reply(resp kmsg.Response) {
	c.answer <- resp
	synctest.Wait()
}

// line is a link whose other end is the test.
type line struct {
	calls chan call
	open  *atomic.Int32
}

func (l line) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	c := call{req, make(chan kmsg.Response, 1)}
	select {
	case l.calls <- c:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case resp := <-c.answer:
		if resp == nil {
			return nil, kerr.NetworkException
		}
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l line) Close() { l.open.Add(-1) }

// node is one of brokers 1 to 3, which are the replicas of t0.
type node struct {
	*Manager
	t                      *testing.T
	id                     int32
	dirs, settings         []string
	topics                 []znode.NewTopic // in the store when it starts; only t0 has had a leader
	toLeader, toController chan call
	openLinks              atomic.Int32
	storageReports         int
	disk                   vfs.FS                    // nil for the real one
	leads                  map[kafka.Partition]int32 // as its observer was told
	stop                   func()
}

// What a fetcher takes to abandon a fetch for a new partition, and to try again after an error.
const patience, firstBackoff = 20 * time.Millisecond, 10 * time.Millisecond

func newNode(t *testing.T, id int32, settings ...string) *node {
	t.Helper()
	n := &node{t: t, id: id, dirs: []string{t.TempDir(), t.TempDir()}, settings: settings, toLeader: make(chan call), toController: make(chan call)}
	n.start()
	t.Cleanup(func() { n.stop() })
	return n
}

func (n *node) start() {
	t := n.t
	t.Helper()
	static, _, err := config.Load(config.Sources{Overrides: n.settings})
	must(t, err)
	cfg, log, tree := func() *config.Broker { return static }, slog.New(slog.NewTextHandler(t.Output(), nil)), embedded.InMemory()
	session, scheduler := tree.Connect(), sched.New(2, log)
	topics, err := settings.LoadTopics(t.Context(), cfg, session, log)
	must(t, err)
	options := engine.Options{
		Dirs: n.dirs, Replicated: true, Cleaner: engine.CleanerOptions{Disabled: true},
		Config: func(topic string) engine.Config { return topics.Get(topic).Log },
	}
	sched.Choose(&options, scheduler)
	vfs.Choose(&options, n.disk)
	logs, err := engine.Open(t.Context(), options)
	must(t, err)
	must(t, znode.CreateRoots(t.Context(), session))
	for _, created := range znode.CreateTopics(t.Context(), session, n.topics) {
		must(t, created.Err)
		led := t0
		_, err := session.Multi(t.Context(),
			store.Create(path.Dir(znode.PartitionPath(led)), nil, store.Persistent), store.Create(znode.PartitionPath(led), nil, store.Persistent),
			store.Create(znode.StatePath(led), znode.State{Leader: 1, ISR: []int32{1}}.Encode(), store.Persistent))
		must(t, err)
	}
	missing, err := reconcile.FindMissing(t.Context(), session, logs, n.id)
	must(t, err)
	n.leads = map[kafka.Partition]int32{}
	n.Manager = Start(Options{
		BrokerID: n.id, BrokerEpoch: n.brokerEpoch, Logger: log,
		Replication: settings.ReplicationOf(static), Fetchers: config.NumReplicaFetchers.Of(static),
		Engine: logs, Scheduler: scheduler, Metadata: metadata.NewCache(), Topics: topics.Get, Store: session, Missing: missing,
		Controller: line{calls: n.toController}, Observer: n, ReportStorage: func() { n.storageReports++ },
		ConnectLeader: func(peer.Address, string) peer.Link {
			n.openLinks.Add(1)
			return line{n.toLeader, &n.openLinks}
		},
	})
	n.stop = func() {
		n.Close()
		must(t, logs.Close())
		scheduler.Close()
		must(t, session.Close())
		must(t, tree.Close())
	}
	n.hearOf(1, 2, 3)
}

func (n *node) restart() {
	n.stop()
	n.topics = []znode.NewTopic{{Name: t0.Topic, ID: topicID, Replicas: [][]int32{{1, 2, 3}, {1, 2, 3}}}}
	n.start()
}

func (n *node) restartOnNewDisks() {
	n.dirs = []string{n.t.TempDir(), n.t.TempDir()}
	n.restart()
}

func (n *node) brokerEpoch() int64 { return 100 + int64(n.id) }

func (n *node) Elected(p *Partition, epoch int32) {
	n.leads[p.ID()] = epoch
	if len(n.fetchers.staged) > 0 {
		n.t.Errorf("heard of leading %s before the fetchers had their changes", p.ID())
	}
}

func (n *node) Resigned(id kafka.Partition) { delete(n.leads, id) }

// hear updates the metadata, as package control does.
func (n *node) hear(req *kmsg.UpdateMetadataRequest) {
	n.opts.Metadata.Update(req)
	n.MetadataUpdated(req.TopicStates)
}

// hearOf tells the node which brokers are live, and that t0 exists.
func (n *node) hearOf(live ...int32) {
	n.t.Helper()
	req := &kmsg.UpdateMetadataRequest{Version: 8, ControllerEpoch: 1, TopicStates: []kmsg.UpdateMetadataRequestTopicState{
		{Topic: t0.Topic, TopicID: topicID, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{}}},
	}}
	for _, id := range live {
		req.LiveBrokers = append(req.LiveBrokers, kmsg.UpdateMetadataRequestLiveBroker{ID: id})
	}
	n.hear(req)
}

// role makes the first member of inSync the leader of t0.
func role(epoch int32, inSync ...int32) Role {
	return Role{TopicID: topicID, LeaderAndISRRequestTopicPartition: kmsg.LeaderAndISRRequestTopicPartition{
		Topic: t0.Topic, Leader: inSync[0], LeaderEpoch: epoch, ISR: inSync, Replicas: []int32{1, 2, 3}, IsNew: true,
	}}
}

// take returns the answer to a role, once the fetchers have acted on it.
func (n *node) take(r Role) error {
	n.t.Helper()
	roles := []Role{r}
	must(n.t, n.TakeRoles(roles, leaders))
	time.Sleep(patience)
	synctest.Wait()
	return roles[0].Err
}

func tell(r Role, nodes ...*node) {
	for _, n := range nodes {
		n.t.Helper()
		must(n.t, n.take(r))
	}
}

func (n *node) partition() *Partition { return n.partitions.get(t0) }

func (n *node) stored() *engine.Log {
	n.t.Helper()
	log, err := n.opts.Engine.Log(t0)
	must(n.t, err)
	return log
}

func (n *node) highWatermark() int64 { return n.stored().Bounds().HighWatermark }

func batchOf(builder batch.Builder, value string) batch.Batch {
	builder.Add(time.Now().UnixMilli(), nil, []byte(value))
	return builder.Build()
}

// write appends a batch per value with acks=all, and does not wait.
func (n *node) write(values ...string) (writes []Write) {
	for _, value := range values {
		writes = append(writes, Write{Partition: n.partition(), Records: batchOf(batch.Builder{}, value)})
	}
	new(Appender).Append(writes, AppendOptions{AllAcks: true})
	awaitDisk(writes[0].Partition)
	return writes
}

// awaitDisk waits for the sync that an append has started.
func awaitDisk(p *Partition) {
	log, _, _ := p.standing()
	_ = log.Sync(log.Bounds().End) // A test that fails the disk looks at the write's outcome.
	p.refreshHighWatermark()
}

// outcome is what the producer would hear if no follower fetched again.
func (n *node) outcome(writes []Write) error {
	Await(n.t.Context(), writes, time.Now().Add(time.Millisecond))
	return writes[len(writes)-1].Err
}

func bytesOf(t *testing.T, records *engine.Range) []byte {
	t.Helper()
	defer records.Release()
	data := make([]byte, records.Len())
	if len(data) > 0 {
		_, err := records.ReadAt(data, 0)
		must(t, err)
	}
	return data
}

func (n *node) wantValues(want ...string) {
	n.t.Helper()
	var records engine.Range
	must(n.t, n.stored().Read(n.stored().Bounds().Start, engine.ReadOptions{MaxBytes: 1 << 20, Isolation: engine.ReadToEnd}, &records))
	var got []string
	for data := bytesOf(n.t, &records); len(data) > 0; {
		entry, rest, err := batch.Next(data)
		must(n.t, err)
		for record, err := range entry.Records(1 << 20) {
			must(n.t, err)
			got = append(got, string(record.Value))
		}
		data = rest
	}
	wantEqual(n.t, "values", got, want)
}

// next returns the next request on a line, which must be of type Req.
func next[Req kmsg.Request](t *testing.T, calls chan call) (Req, call) {
	t.Helper()
	select {
	case c := <-calls:
		req, ok := c.req.(Req)
		if !ok {
			t.Fatalf("got a %T, want a %T", c.req, req)
		}
		return req, c
	case <-time.After(5 * time.Second):
		t.Fatal("no request came")
		panic("unreachable")
	}
}

func (n *node) nextFetch() (*kmsg.FetchRequest, call) {
	n.t.Helper()
	return next[*kmsg.FetchRequest](n.t, n.toLeader)
}

func (n *node) wantSilence(calls chan call) {
	n.t.Helper()
	select {
	case c := <-calls:
		n.t.Fatalf("got %+v, want no request", c.req)
	case <-time.After(2 * time.Second):
	}
}

// fetchResponse answers for partitions of t0's topic.
func fetchResponse(session int32, answers ...kmsg.FetchResponseTopicPartition) *kmsg.FetchResponse {
	return &kmsg.FetchResponse{SessionID: session, Topics: []kmsg.FetchResponseTopic{{TopicID: topicID, Partitions: answers}}}
}

func answerWith(highWatermark int64, batches ...batch.Batch) kmsg.FetchResponseTopicPartition {
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.HighWatermark, answer.RecordBatches = highWatermark, slices.Concat(batches...)
	return answer
}

// pull carries the follower's next fetches to a leader that keeps no session, and the answers back.
func (n *node) pull(leader *node, rounds int) (last kmsg.FetchResponseTopicPartition) {
	n.t.Helper()
	for range rounds {
		req, c := n.nextFetch()
		asked := req.Topics[0].Partitions[0]
		read := Read{Isolation: engine.ReadToEnd, LeaderOnly: true, Arrived: true, Follower: req.ReplicaState.ID, FollowerEpoch: req.ReplicaState.Epoch}
		read.Offset, read.LogStartOffset, read.MaxBytes = asked.FetchOffset, asked.LogStartOffset, asked.PartitionMaxBytes
		read.LeaderEpoch, read.LastFetchedEpoch = asked.CurrentLeaderEpoch, asked.LastFetchedEpoch
		var fetched Fetched
		err := leader.partition().Read(&read, &fetched)
		bounds := fetched.Range.Bounds
		last = answerWith(bounds.HighWatermark, bytesOf(n.t, &fetched.Range))
		last.ErrorCode, last.LogStartOffset = errcode.Of(err), bounds.Start
		if d := fetched.Diverging; d != nil {
			last.DivergingEpoch.Epoch, last.DivergingEpoch.EndOffset = d.Epoch, d.EndOffset
		}
		c.reply(fetchResponse(0, last))
	}
	return last
}

// proposal is an AlterPartition request for t0 that awaits the controller.
type proposal struct {
	kmsg.AlterPartitionRequestTopicPartition
	call call
}

func (n *node) wantProposal(inSync ...int32) proposal {
	n.t.Helper()
	req, c := next[*kmsg.AlterPartitionRequest](n.t, n.toController)
	p := proposal{req.Topics[0].Partitions[0], c}
	wantEqual(n.t, "proposed set", p.NewISR, inSync)
	return p
}

func (p proposal) answer(err error) {
	p.call.reply(&kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{{
		TopidID: topicID,
		Partitions: []kmsg.AlterPartitionResponseTopicPartition{
			{ErrorCode: errcode.Of(err), LeaderEpoch: p.LeaderEpoch, ISR: p.NewISR, PartitionEpoch: p.PartitionEpoch + 1},
		},
	}}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if errcode.Of(got) != errcode.Of(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
