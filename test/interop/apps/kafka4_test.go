//go:build interop

package apps

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Main classes of Kafka 4's, under org.apache.kafka.tools.
const (
	allGroupsTool     = "GroupsCommand"
	configsTool       = "ConfigCommand"
	shareGroupsTool   = "consumer.group.ShareGroupCommand"
	shareConsumerTool = "consumer.ConsoleShareConsumer"
)

// Settings of a consumer.
const (
	newProtocol     = "group.protocol=consumer"
	classicProtocol = "group.protocol=classic heartbeat.interval.ms=200"
)

func TestKafka4sClientsAndTools(t *testing.T) {
	release := harness.Release4.WithProgram(t, "testdata/Tools.java").WithProgram(t, "testdata/Clients.java")
	jvm := harness.StartDialogue(t, release.Tool(t, "Tools").Args...)
	c := startQuorum(t)
	run := func(name string, work func(operator)) {
		t.Run(name, func(t *testing.T) { work(operator{t: t, cluster: c, jvm: jvm, name: name}) })
	}
	run("migration", operator.upgradeAndDowngrade)
	run("static", operator.staticMember)
	run("pattern", operator.pattern)
	run("copier", operator.transactionsV2)
	run("implicit", operator.implicitAcknowledgements)
	run("explicit", operator.explicitAcknowledgements)
	run("consumers", operator.consumerGroupTools)
	run("queue", operator.shareGroupTools)
}

// java gives Clients.java a command, for the group NAME.
func (o operator) java(command string) []string {
	o.t.Helper()
	words := strings.Fields(strings.ReplaceAll(command+" group.id=NAME", "NAME", o.name))
	answer := o.jvm.Ask(o.t, append([]string{"Clients", o.servers}, words...)...)
	if answer[len(answer)-1] != "exit 0" {
		o.t.Fatalf("%s:\n%s", command, strings.Join(answer, "\n"))
	}
	return answer[:len(answer)-2] // an empty line precedes the status
}

// shown returns what members have under a heading: owns, revoked or read.
func (o operator) shown(heading string, members ...string) (values []string) {
	o.t.Helper()
	for _, member := range members {
		for _, line := range o.java("show " + member) {
			if value, found := strings.CutPrefix(line, heading+" "); found {
				values = append(values, value)
			}
		}
	}
	slices.Sort(values)
	return values
}

// awaitShares waits until each member owns so many partitions, and no two the same.
func (o operator) awaitShares(each int, members ...string) {
	o.t.Helper()
	harness.Eventually(o.t, "the members to have their partitions", func() error {
		var all []string
		for _, member := range members {
			owned := o.shown("owns", member)
			if all = append(all, owned...); len(owned) != each {
				return fmt.Errorf("%s owns %v", member, owned)
			}
		}
		if slices.Sort(all); len(slices.Compact(slices.Clone(all))) != len(all) {
			return fmt.Errorf("they own %v", all)
		}
		return nil
	})
}

// awaitRead waits until the members, past and present, have read the first lines once each.
func (o operator) awaitRead(lines int, members ...string) {
	o.t.Helper()
	var read []string
	harness.Eventually(o.t, "the members to read", func() error {
		if read = o.shown("read", members...); len(read) < lines {
			return fmt.Errorf("they have read %q", read)
		}
		return nil
	})
	if !slices.Equal(read, slices.Sorted(slices.Values(numberedLines(0, lines)))) {
		o.t.Fatalf("%v have read %q, want %d lines once each", members, read, lines)
	}
}

func (o operator) upgradeAndDowngrade() {
	const partitions = 4
	o.brokers[0].CreateTopic(o.name, partitions, 3, nil)
	producer, lines, everyone := o.producer(o.t), 0, []string{"m0"}
	o.java("join m0 NAME " + classicProtocol)
	// Each member but the first two takes the place of the oldest, as in a rolling restart.
	for i, step := range []struct{ protocol, groupType string }{
		{classicProtocol, "Classic"},
		{newProtocol, "Consumer"},
		{newProtocol, "Consumer"},
		{classicProtocol, "Consumer"},
		{classicProtocol, "Classic"},
	} {
		if i > 0 {
			o.java("leave " + everyone[i-1])
		}
		everyone = append(everyone, fmt.Sprint("m", i+1))
		o.java("join " + everyone[i+1] + " NAME " + step.protocol)
		o.awaitShares(partitions/2, everyone[i:]...)
		o.await(groupsTool, "--list --type --state", "^NAME "+step.groupType+" Stable$")
		produce(o.t, producer, o.name, partitions, numberedLines(lines, 2*partitions)...)
		lines += 2 * partitions
		o.awaitRead(lines, everyone...)
	}
	o.java("leave m4")
	o.java("leave m5")
}

func (o operator) staticMember() {
	const static = " NAME group.instance.id=fixed " + newProtocol
	o.createFilled("1:2:3", "2:3:1")
	o.java("join before" + static)
	o.awaitRead(20, "before")
	o.java("join other NAME " + newProtocol)
	o.awaitShares(1, "before", "other")
	owned := o.shown("owns", "before")

	o.java("join twin" + static)
	harness.Eventually(o.t, "a second process to be refused", func() error {
		if answer := strings.Join(o.jvm.Ask(o.t, "Clients", o.servers, "show", "twin"), "\n"); !strings.Contains(answer, "UnreleasedInstanceIdException") {
			return fmt.Errorf("it shows %s", answer)
		}
		return nil
	})

	o.java("leave before")
	produce(o.t, o.producer(o.t), o.name, 2, numberedLines(20, 2)...)
	o.java("join after" + static)
	o.awaitRead(22, "before", "other", "after")
	if now, revoked := o.shown("owns", "after"), o.shown("revoked", "other"); !slices.Equal(now, owned) || len(revoked) > 0 {
		o.t.Errorf("the static member had %v and has %v, and the other has given up %v", owned, now, revoked)
	}
	o.java("leave after")
	o.java("leave other")
}

func (o operator) pattern() {
	producer := o.producer(o.t)
	add := func(topic string, values ...string) {
		o.brokers[0].CreateTopic(topic, 1, 3, nil)
		produce(o.t, producer, topic, 1, values...)
	}
	add(o.name+"-1", numberedLines(0, 3)...)
	add(o.name+"-1-not", "only the start of this topic's name matches")
	o.java(`join matcher /NAME-\d+/ ` + newProtocol)
	o.awaitRead(3, "matcher")
	add(o.name+"-2", numberedLines(3, 3)...)
	o.awaitRead(6, "matcher")
	_, err := o.admin.DeleteTopic(o.t.Context(), o.name+"-1")
	harness.Check(o.t, err)
	o.awaitShares(1, "matcher")
	o.java("leave matcher")
}

func (o operator) transactionsV2() {
	o.createFilled("1:2:3")
	output := o.name + "-output"
	o.brokers[0].CreateTopic(output, 1, 3, nil)
	o.java("copy NAME NAME " + output + " commit commit abort commit " + newProtocol)

	// Only under version 2 has each transaction an epoch of its own.
	var written []string
	for _, r := range o.readUntil(o.t, output, kgo.ReadUncommitted(), func(records []*kgo.Record) bool { return len(records) >= 4 }) {
		written = append(written, fmt.Sprintf("%s in epoch %d", r.Value, r.ProducerEpoch))
	}
	if want := []string{"line 0 in epoch 0", "line 1 in epoch 1", "line 2 in epoch 2", "line 2 in epoch 3"}; !slices.Equal(written, want) {
		o.t.Errorf("the output has %q, want %q", written, want)
	}
	if last := o.readCommitted(o.t, output, 3)[2]; last.ProducerEpoch != 3 {
		o.t.Errorf("the third committed record is of epoch %d", last.ProducerEpoch)
	}
	o.await(groupsTool, "--describe --group NAME", "^NAME NAME 0 3 10 7 ")
	o.run(groupsTool, "--list --type consumer", "^NAME Consumer$")
}

// createQueue gives the topic one batch of records, and the group settings under which it reads them.
func (o operator) createQueue(records int, settings string) {
	o.brokers[0].CreateTopic(o.name, 1, 3, nil)
	producer := o.producer(o.t, kgo.ManualFlushing())
	var outcome kgo.FirstErrPromise
	for _, line := range numberedLines(0, records) {
		producer.Produce(o.t.Context(), &kgo.Record{Topic: o.name, Value: []byte(line)}, outcome.Promise())
	}
	harness.Check(o.t, producer.Flush(o.t.Context()))
	harness.Check(o.t, outcome.Err())
	o.run(configsTool, "--alter --entity-type groups --entity-name NAME --add-config share.auto.offset.reset=earliest"+settings, "Completed updating config for group NAME")
	for _, b := range o.brokers {
		one := o
		one.servers = b.Addr()
		one.await(configsTool, "--describe --entity-type groups --entity-name NAME", "share.auto.offset.reset=earliest")
	}
}

// take has a share consumer poll for the records that are wanted, each as OFFSET#DELIVERY.
func (o operator) take(worker, want string) {
	o.t.Helper()
	if got := o.java(fmt.Sprint("take ", worker, " ", len(strings.Fields(want)))); got[0] != want {
		o.t.Fatalf("%s takes %s, want %s", worker, got[0], want)
	}
}

func (o operator) awaitStart(offset, lag int) {
	o.t.Helper()
	o.await(shareGroupsTool, "--describe --group NAME --offsets", fmt.Sprintf("^NAME NAME 0 %d %d$", offset, lag))
}

func (o operator) implicitAcknowledgements() {
	o.createQueue(3, "")
	o.java("hire first NAME")
	o.take("first", "0#1 1#1 2#1")
	produce(o.t, o.producer(o.t), o.name, 1, "accepted by a commit")
	o.take("first", "3#1") // which accepts the others
	o.java("answer first")
	o.awaitStart(4, 0)

	produce(o.t, o.producer(o.t), o.name, 1, "released by the close")
	o.take("first", "4#1")
	o.java("dismiss first")
	o.java("hire second NAME")
	o.take("second", "4#2")
	o.java("answer second")
	o.java("dismiss second")
	o.awaitStart(5, 0)
}

func (o operator) explicitAcknowledgements() {
	o.createQueue(4, ",share.delivery.count.limit=3")
	o.java("hire worker NAME share.acknowledgement.mode=explicit")
	o.take("worker", "0#1 1#1 2#1 3#1")
	o.java("answer worker accept reject renew renew")
	o.awaitStart(2, 2)
	o.take("worker", "2#1 3#1") // The client hands out again what it has renewed.
	o.java("answer worker release accept")
	o.awaitStart(2, 1)
	for _, delivery := range []string{"2#2", "2#3"} {
		o.take("worker", delivery)
		o.java("answer worker release")
	}
	o.awaitStart(4, 0)
	o.java("dismiss worker")
}

func (o operator) consumerGroupTools() {
	const entity = " --entity-type groups --entity-name NAME"
	o.createFilled("1:2", "2:3")
	o.run(configsTool, "--alter --add-config consumer.session.timeout.ms=50000"+entity)
	o.await(configsTool, "--describe"+entity, "^consumer.session.timeout.ms=50000 .*DYNAMIC_GROUP_CONFIG")
	o.await(configsTool, "--describe --entity-type groups", "group NAME are:\nconsumer.session.timeout.ms=50000 ")
	harness.Check(o.t, o.try(configsTool, "--alter --add-config consumer.session.timeout.ms=1"+entity, "^exit 1$"))
	o.run(configsTool, "--alter --delete-config consumer.session.timeout.ms"+entity)
	o.await(configsTool, "--describe --all"+entity, "^consumer.session.timeout.ms=45000 ")

	o.java("join reader NAME group.remote.assignor=range " + newProtocol)
	o.awaitRead(20, "reader")
	o.run(allGroupsTool, "--list", "^NAME Consumer consumer$")
	o.await(groupsTool, "--describe --group NAME --state --verbose", `^NAME \S+ \(\d\) range Stable \d+ \d+ 1$`)
	o.run(groupsTool, "--describe --group NAME", `^NAME NAME 0 10 10 0 \S+ /127.0.0.1 reader$`, "^NAME NAME 1 10 10 0 ")
	o.run(groupsTool, "--describe --group NAME --members --verbose", `/127.0.0.1 reader 2 \d+ NAME:0,1 \d+ NAME:0,1`)
	harness.Check(o.t, o.try(groupsTool, "--delete --group NAME", "GroupNotEmptyException"))
	harness.Check(o.t, o.try(groupsTool, "--delete-offsets --group NAME --topic NAME:0", "subscribed"))
	o.java("leave reader")

	o.run(groupsTool, "--reset-offsets --group NAME --topic NAME --to-offset 7 --execute", "NAME NAME 0 7", "NAME NAME 1 7")
	o.run(groupsTool, "--delete-offsets --group NAME --topic NAME:0", "NAME 0 Successful")
	o.run(groupsTool, "--describe --group NAME", `CLIENT-ID\nNAME NAME 1 7 10 3 - - -\s+exit`)
	o.run(groupsTool, "--delete --group NAME", "was successful")
	o.wantUnlisted()
}

func (o operator) shareGroupTools() {
	const consume = "--topic NAME --group NAME --max-messages "
	o.createQueue(3, "")
	o.run(shareConsumerTool, consume+"3", "^line 0\nline 1\nline 2$")
	o.awaitStart(3, 0)
	o.run(allGroupsTool, "--list --share", "^NAME Share share$")

	produce(o.t, o.producer(o.t), o.name, 1, "held")
	o.java("hire holder NAME")
	o.take("holder", "3#1")
	o.await(shareGroupsTool, "--list --state", "^NAME Stable$")
	o.run(shareGroupsTool, "--describe --group NAME --state", `^NAME \S+ +\(\d\) Stable 1$`)
	o.run(shareGroupsTool, "--describe --group NAME --members", `^NAME \S+ /127.0.0.1 holder 1 NAME:0$`)
	o.awaitStart(3, 1)
	harness.Check(o.t, o.try(shareGroupsTool, "--delete --group NAME", "(?i)not ?empty"))
	o.java("dismiss holder")

	o.await(shareGroupsTool, "--reset-offsets --group NAME --topic NAME --to-earliest --execute", "^NAME NAME 0 0$")
	o.awaitStart(0, 4)
	o.run(shareConsumerTool, consume+"4 --reject", "^line 0\nline 1\nline 2\nheld$")
	o.awaitStart(4, 0)
	o.await(shareGroupsTool, "--delete-offsets --group NAME --topic NAME", "^NAME Successful$")
	o.run(shareGroupsTool, "--describe --group NAME --offsets", "no offset information")
	o.run(shareGroupsTool, "--delete --group NAME", "was successful")
	o.wantUnlisted()
}

func (o operator) wantUnlisted() {
	o.t.Helper()
	groups, err := o.admin.ListGroups(o.t.Context())
	if group, listed := groups[o.name]; listed || err != nil {
		o.t.Errorf("after its deletion the group is listed as %+v (%v)", group, err)
	}
}
