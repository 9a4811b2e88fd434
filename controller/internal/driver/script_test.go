package driver_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
)

// TestScripts runs the scenarios in testdata; -rewrite regenerates their output. A "do" block
// holds commands, one to a line, after which the controller catches up and the brokers answer. Its
// output is the controller's warnings, writes, requests and replies. "setup" is "do" without output.
//
//	start 1 2 | kill 1 2           brokers register anew, or lose their session
//	start 1 [stop=unclean|unstated] [min-isr=N]  unstated is as Kafka; by default the logs are intact
//	hang 1                         a broker answers nothing, and stays registered
//	log 1 t-0 END [epochs=EPOCH@START,...] [committed=N] [is=incomplete|replaced|denied]
//	pass SECONDS                   time passes
//	renew 1 2                      brokers register anew without a restart
//	raise-epoch t-0                its leader does so before it registers
//	topic t 1,2 2,1                create a topic, with these replicas per partition
//	config t key=value             change a topic's settings
//	write PATH DATA | remove PATH  change znodes directly; a path ending in "_" is sequential
//	get PATH | ls PATH             read them
//	elect [no-deletion] [unclean]  a new controller takes over
//	resign | usurp                 the controller stops, or is replaced without knowing
//	wait                           let the controller catch up in the middle of a block
//	lose-reply | crash-at N        the next write's outcome is unknown, or the Nth ends the session
//	break 1 t-0 | mend 1 t-0       a replica's disk fails, or works again
//	shutdown 1 [epoch=N]           the requests; unless given, a field has its right value
//	isr t-0 1,2 [from= v= broker-epoch= member-epoch= leader-epoch= version= recovering=]
//	leaders preferred|unclean [t-0 ...]
//	move t-0 2,3|cancel ... | moves [t-0 ...] | ids 1 [epoch=N] | rebalance PERCENT
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		t.Helper()
		c := newCluster(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			t.Helper()
			c.t = t
			c.transcript.Reset()
			for line := range strings.Lines(d.Input) {
				c.run(strings.TrimSpace(line))
			}
			if c.quiesce(); d.Cmd == "setup" {
				return ""
			}
			return c.transcript.String()
		})
		c.t = t
	})
}

// command is a script line: a name, words, and key=value options.
type command struct {
	*cluster
	name    string
	words   []string
	options map[string]string
}

func (c *cluster) run(line string) {
	fields := strings.Fields(line)
	cmd := command{cluster: c, name: fields[0], options: map[string]string{}}
	for _, field := range fields[1:] {
		if key, value, found := strings.Cut(field, "="); found {
			cmd.options[key] = value
		} else {
			cmd.words = append(cmd.words, field)
		}
	}
	if !cmd.changeCluster() && !cmd.changeStore() && !cmd.request() {
		c.t.Fatalf("unknown command %q", line)
	}
}

func (c command) option(key string, fallback int64) int64 {
	if text, given := c.options[key]; given {
		return int64(c.parseNumber(text))
	}
	return fallback
}

func (c *cluster) parseList(text string) []int32 {
	ids := []int32{}
	for _, id := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) {
		ids = append(ids, c.parseNumber(id))
	}
	return ids
}

func (c command) changeCluster() (known bool) {
	switch c.name {
	case "start":
		says := znode.Broker{LastStop: znode.Stop(cmp.Or(c.options["stop"], "intact")), MinISR: int(c.option("min-isr", 1))}
		if says.LastStop == "unstated" {
			says = znode.Broker{}
		}
		for _, id := range c.words {
			c.start(c.parseNumber(id), says)
		}
	case "hang":
		c.brokers[c.parseNumber(c.words[0])].deaf = true
	case "log":
		c.describeLog()
	case "renew":
		for _, id := range c.words {
			c.renew(c.parseNumber(id))
		}
	case "kill":
		for _, id := range c.words {
			c.kill(c.parseNumber(id))
		}
	case "elect":
		flags := strings.Join(c.words, " ")
		c.deleteTopics, c.unclean = !strings.Contains(flags, "no-deletion"), strings.Contains(flags, "unclean")
		c.elect()
	case "resign":
		c.resign()
	case "usurp":
		c.takeSeat()
	case "wait":
		c.quiesce()
	case "lose-reply":
		c.tap.loseReply = true
	case "crash-at":
		c.tap.crashAfter = c.tap.txns + int(c.parseNumber(c.words[0]))
	case "break", "mend":
		c.brokers[c.parseNumber(c.words[0])].failed[c.parsePartition(c.words[1])] = c.name == "break"
	default:
		return false
	}
	return true
}

func (c command) describeLog() {
	is := c.options["is"]
	end := modelEnd{offset: int64(c.parseNumber(c.words[2])), denied: is == "denied"}
	end.Committed, end.Incomplete, end.Replaced = c.option("committed", 0), is == "incomplete", is == "replaced"
	for entry := range strings.SplitSeq(cmp.Or(c.options["epochs"], "0@0"), ",") {
		epoch, offset, _ := strings.Cut(entry, "@")
		end.Epochs = append(end.Epochs, wire.EpochStart{Epoch: c.parseNumber(epoch), Offset: int64(c.parseNumber(offset))})
	}
	c.brokers[c.parseNumber(c.words[0])].ends[c.parsePartition(c.words[1])] = end
}

func (c command) changeStore() (known bool) {
	switch c.name {
	case "topic":
		var replicas [][]int32
		for _, text := range c.words[1:] {
			replicas = append(replicas, c.parseList(text))
		}
		c.must(c.createTopic(c.words[0], replicas...))
	case "config":
		c.must(znode.SetConfig(c.ctx, c.admin, znode.TopicEntity(c.words[0]), c.options))
	case "raise-epoch": // As a leader does that is starting.
		p := c.parsePartition(c.words[0])
		state, _ := c.state(p)
		state.LeaderEpoch++
		_, err := znode.ReplaceStates(c.ctx, c.admin, map[kafka.Partition]znode.State{p: state})
		c.must(err)
	case "write":
		path, data := c.words[0], []byte(strings.Join(c.words[1:], " "))
		op := store.Create(path, data, store.Sequential)
		if !strings.HasSuffix(path, "_") {
			if _, exists, _ := c.admin.Exists(c.ctx, path); exists {
				op = store.Set(path, data, store.AnyVersion)
			} else {
				op.Mode = store.Persistent
			}
		}
		_, err := c.admin.Multi(c.ctx, op)
		c.must(err)
	case "remove":
		c.must(store.DeleteTree(c.ctx, c.admin, c.words[0]))
	case "get":
		data, _, err := c.admin.Get(c.ctx, c.words[0])
		c.must(err)
		c.printf("%s holds %s", c.words[0], data)
	case "ls":
		names, err := c.admin.Children(c.ctx, c.words[0])
		c.must(err)
		c.printf("%s has %v", c.words[0], names)
	default:
		return false
	}
	return true
}

func (c command) request() (known bool) {
	handle := map[string]func(){
		"shutdown": c.shutdown, "isr": c.alterISR, "leaders": c.electLeaders,
		"move": c.move, "moves": c.listMoves, "ids": c.allocateIDs,
		"pass": func() {
			if c.machine.Waiting() {
				c.machine.Waited(time.Duration(c.parseNumber(c.words[0])) * time.Second)
				c.persist()
			}
		},
		"rebalance": func() {
			c.machine.Rebalance(int(c.parseNumber(c.words[0])))
			c.persist()
		},
	}[c.name]
	if handle != nil && c.driver != nil {
		if c.catchUp(); c.driver != nil {
			handle()
		}
	}
	return handle != nil
}

func (c command) brokerEpoch(id int32, option string) int64 {
	if b := c.brokers[id]; b != nil {
		return c.option(option, b.epoch)
	}
	return c.option(option, 0)
}

func (c command) shutdown() {
	id := c.parseNumber(c.words[0])
	reply := c.machine.ControlledShutdown(&kmsg.ControlledShutdownRequest{Version: 3, BrokerID: id, BrokerEpoch: c.brokerEpoch(id, "epoch")})
	if !c.persist() {
		return
	}
	resp := reply()
	if resp.ErrorCode == 0 {
		c.brokers[id].stopping = true
	}
	c.printf("reply: %s", formatCode(resp.ErrorCode, nil))
	for _, p := range resp.PartitionsRemaining {
		c.printf("    still leads %s-%d", p.Topic, p.Partition)
	}
}

func (c command) alterISR() {
	p := c.parsePartition(c.words[0])
	state, _ := c.state(p)
	topic, _ := znode.ReadTopic(c.ctx, c.admin, p.Topic)
	proposal := kmsg.AlterPartitionRequestTopicPartition{
		Partition: p.Index, NewISR: c.parseList(c.words[1]), LeaderRecoveryState: int8(c.option("recovering", 0)),
		LeaderEpoch: int32(c.option("leader-epoch", int64(state.LeaderEpoch))), PartitionEpoch: int32(c.option("version", int64(state.Version))),
	}
	for _, id := range proposal.NewISR {
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: c.brokerEpoch(id, "member-epoch")}
		proposal.NewEpochISR = append(proposal.NewEpochISR, member)
	}
	from := int32(c.option("from", int64(state.Leader)))
	reply := c.machine.AlterPartition(overTheWire(c.cluster, &kmsg.AlterPartitionRequest{
		Version: int16(c.option("v", 3)), BrokerID: from, BrokerEpoch: c.brokerEpoch(from, "broker-epoch"),
		Topics: []kmsg.AlterPartitionRequestTopic{{Topic: p.Topic, TopicID: topic.ID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{proposal}}},
	}))
	if !c.persist() {
		return
	}
	switch resp := reply(); {
	case resp.ErrorCode != 0:
		c.printf("reply: %s", formatCode(resp.ErrorCode, nil))
	case resp.Topics[0].Partitions[0].ErrorCode != 0:
		c.printf("reply: %s %s", p, formatCode(resp.Topics[0].Partitions[0].ErrorCode, nil))
	default:
		r := resp.Topics[0].Partitions[0]
		c.printf("reply: %s leader=%d epoch=%d version=%d isr=%v%s", p, r.LeaderID, r.LeaderEpoch, r.PartitionEpoch, r.ISR,
			when("recovering", r.LeaderRecoveryState == 1)+when("held", wire.HasEligible(&r.UnknownTags)))
	}
}

// overTheWire drops the fields that the request's version lacks.
func overTheWire[R kmsg.Request](c *cluster, req R) R {
	decoded := kmsg.RequestForKey(req.Key())
	decoded.SetVersion(req.GetVersion())
	c.must(decoded.ReadFrom(req.AppendTo(nil)))
	return decoded.(R)
}

func (c command) electLeaders() {
	req := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: map[string]int8{"unclean": 1, "unknown": 2}[c.words[0]]}
	for _, text := range c.words[1:] {
		p := c.parsePartition(text)
		req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: p.Topic, Partitions: []int32{p.Index}})
	}
	reply := c.machine.ElectLeaders(req)
	if !c.persist() {
		return
	}
	if c.machine.Electing() {
		c.quiesce()
	}
	resp := reply()
	c.printf("reply: %s", formatCode(resp.ErrorCode, nil))
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			c.printf("    %s-%d %s", topic.Topic, p.Partition, formatCode(p.ErrorCode, p.ErrorMessage))
		}
	}
}

func (c command) move() {
	req := &kmsg.AlterPartitionAssignmentsRequest{}
	for words := c.words; len(words) > 0; words = words[2:] {
		p := c.parsePartition(words[0])
		asked := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.Index}
		if words[1] != "cancel" {
			asked.Replicas = c.parseList(words[1])
		}
		req.Topics = append(req.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
			Topic: p.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{asked},
		})
	}
	reply := c.machine.AlterReassignments(req)
	if !c.persist() {
		return
	}
	for _, topic := range reply().Topics {
		p := topic.Partitions[0]
		c.printf("reply: %s-%d %s", topic.Topic, p.Partition, formatCode(p.ErrorCode, p.ErrorMessage))
	}
}

func (c command) listMoves() {
	req := &kmsg.ListPartitionReassignmentsRequest{}
	for _, text := range c.words {
		p := c.parsePartition(text)
		req.Topics = append(req.Topics, kmsg.ListPartitionReassignmentsRequestTopic{Topic: p.Topic, Partitions: []int32{p.Index}})
	}
	c.printf("reply:")
	for _, topic := range c.machine.ListReassignments(req).Topics {
		for _, p := range topic.Partitions {
			c.printf("    %s-%d replicas=%v%s%s", topic.Topic, p.Partition, p.Replicas, list("adding", p.AddingReplicas), list("removing", p.RemovingReplicas))
		}
	}
}

func (c command) allocateIDs() {
	id := c.parseNumber(c.words[0])
	resp, err := c.driver.AllocateProducerIDs(c.ctx, &kmsg.AllocateProducerIDsRequest{BrokerID: id, BrokerEpoch: c.brokerEpoch(id, "epoch")})
	if err != nil {
		c.end(err)
		return
	}
	c.printf("reply: %s start=%d count=%d", formatCode(resp.ErrorCode, nil), resp.ProducerIDStart, resp.ProducerIDLen)
}
