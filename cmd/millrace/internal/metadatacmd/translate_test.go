package metadatacmd

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/kraft"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/password"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func imageWithTopic() *kraft.Image {
	return &kraft.Image{
		Features: map[string]int16{metadataVersion: 21}, Settings: map[kraft.Resource]map[string]string{}, ACLs: map[[16]byte]kraft.ACL{},
		Topics: map[kafka.TopicID]*kraft.Topic{{1}: {Name: "t", Partitions: map[int32]*kraft.Partition{0: {Replicas: []int32{1}}}}},
	}
}

func translated(t *testing.T, image *kraft.Image, overrides ...string) (store.Store, *config.Broker, adoptReport) {
	t.Helper()
	settings, _, err := config.Load(config.Sources{Overrides: append([]string{
		"process.roles=broker,controller", "node.id=1", "controller.listener.names=CONTROLLER", "controller.quorum.voters=1@127.0.0.1:9093",
		"listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093", "log.dirs=unused",
	}, overrides...)})
	check(t, err)
	report := adoptReport{Node: 1, ClusterID: "abc"}
	snap, err := translate(t.Context(), image, settings, nil, &report)
	check(t, err)
	draft, err := snap.draft(t.Context())
	check(t, err)
	return draft, settings, report
}

func TestWhatIsRefusedAndWhatIsLeftOut(t *testing.T) {
	const allow, deny, open = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny, "allow.everyone.if.no.acl.found=true"
	acl := func(permission kmsg.ACLPermissionType, operation kmsg.ACLOperation, group, host string) func(*kraft.Image) {
		return func(im *kraft.Image) {
			im.ACLs[[16]byte{}] = kraft.ACL{
				Type: kmsg.ACLResourceTypeGroup, Name: group, Pattern: kmsg.ACLResourcePatternTypeLiteral,
				Principal: "User:eve", Host: host, Operation: operation, Permission: permission,
			}
		}
	}
	setting := func(kind kmsg.ConfigResourceType, owner, key, value string) func(*kraft.Image) {
		return func(im *kraft.Image) {
			im.Settings[kraft.Resource{Type: kind, Name: owner}] = map[string]string{key: value}
		}
	}
	const read, topic, broker = kmsg.ACLOperationRead, kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker
	const unverified = "transaction.partition.verification.enable=false"
	for i, c := range []struct {
		change           func(*kraft.Image)
		override         string
		refused, leftOut string
	}{
		{change: acl(deny, read, "g", "192.0.2.1")},
		{change: acl(deny, read, "g", "192.0.2.0/24"), refused: "a range of addresses"},
		{change: acl(allow, read, "g", "192.0.2.0/24"), override: open, leftOut: "a range of addresses"},
		{change: acl(allow, read, "g", "2001:db8:0:0:0:0:0:1")},
		{change: acl(deny, read, "g", "2001:db8::1")},
		{change: acl(allow, read, "g", "2001:db8::1"), leftOut: "spelling"},
		{change: acl(allow, read, "g", "2001:DB8:0:0:0:0:0:1"), leftOut: "spelling"},
		{change: acl(allow, read, "g", "0:0:0:0:0:ffff:c000:201"), override: open, refused: "spelling"},
		{change: acl(deny, read, "a/b", "*"), refused: "could let others in"},
		{change: acl(allow, read, "a/b", "*"), leftOut: "the name of a znode"},
		{change: acl(allow, read, "a/b", "*"), override: open, refused: "could let others in"},
		{change: acl(deny, twoPhaseCommit, "g", "*"), leftOut: "TWO_PHASE_COMMIT"},
		{change: acl(deny, twoPhaseCommit+1, "g", "*"), refused: "is not an operation"},

		{change: setting(topic, "t", "cleanup.policy", "")},
		{change: setting(topic, "t", "retention.ms", "soon"), refused: "retention.ms"},
		{change: setting(topic, "t", "remote.storage.enable", "true"), refused: "tiered"},
		{change: setting(topic, "t", "remote.copy.lag.ms", "1"), leftOut: "remote.copy.lag.ms"},
		{change: setting(broker, "", "min.insync.replicas", "2")},
		{change: setting(broker, "", "log.retention.ms", "soon"), refused: "log.retention.ms"},
		{change: setting(broker, "1", "listeners", "SSL://:9094"), refused: "listeners"},
		{change: setting(broker, "1", "cordoned.log.dirs", "*"), leftOut: "cordoned.log.dirs"},
		{change: setting(broker, "2", "listener.name.ssl.ssl.key.password", "hunter2"), refused: "password.encoder.secret"},
		{change: setting(32, "../g", "share.auto.offset.reset", "earliest")},
		{change: setting(32, "g", "share.delivery.count.limit", "25")},
		{change: setting(32, "g", "share.auto.offset.reset", "never"), leftOut: "use latest, earliest"},
		{change: setting(32, "g", "streams.num.standby.replicas", "1"), leftOut: "no streams groups"},
		{change: setting(32, "g", "errors.deadletterqueue.topic.name", "dlq.g"), refused: "would be dropped"},
		{change: setting(32, "g", "errors.deadletterqueue.topic.name", ""), leftOut: "no dead-letter topics"},
		{change: setting(16, "all", "interval.ms", "1000"), leftOut: "metrics"},
		{change: setting(64, "x", "k", "v"), refused: "unknown type 64"},

		{change: func(im *kraft.Image) { im.Features[metadataVersion] = 34 }, refused: "level 34"},
		{change: func(im *kraft.Image) { im.Features["vendor.version"] = 1 }, refused: "vendor.version"},
		{change: func(im *kraft.Image) { clear(im.Features) }, refused: "older than Kafka 3.3"},
		{change: func(im *kraft.Image) { im.Features[transactionVersion] = 1 }, override: unverified},
		{change: func(im *kraft.Image) { im.Features[transactionVersion] = 2 }, override: unverified, refused: "could tear"},
		{change: func(im *kraft.Image) { im.Migrating = true }, refused: "migrating"},
		{change: func(im *kraft.Image) { im.Voters = 2 }, refused: "list every controller"},
		{change: func(im *kraft.Image) { im.Voters = 3 }, override: "controller.quorum.voters=1@127.0.0.1:9093,2@127.0.0.1:9094"},
	} {
		image := imageWithTopic()
		c.change(image)
		_, _, report := translated(t, image, strings.Fields(c.override)...)
		shown, err := json.Marshal(report)
		check(t, err)
		if !says(report.Refusals, c.refused) || !says(report.LeftOut, c.leftOut) || strings.Contains(string(shown), "hunter2") {
			t.Errorf("case %d: got %s", i, shown)
		}
	}
}

func TestAGroupsSettingsAreCarriedOver(t *testing.T) {
	image := imageWithTopic()
	image.Settings[kraft.Resource{Type: kmsg.ConfigResourceTypeGroupConfig, Name: "a/b"}] = map[string]string{
		"share.isolation.level": "read_committed", "streams.num.standby.replicas": "1",
	}
	draft, _, _ := translated(t, image)
	stored, err := znode.Config(t.Context(), draft, znode.GroupEntity("a/b"))
	check(t, err)
	if want := map[string]string{"share.isolation.level": "read_committed"}; !reflect.DeepEqual(stored, want) {
		t.Errorf("got %v, want %v", stored, want)
	}
}

func TestSettingsThatChangeTheirMeaningAreNamed(t *testing.T) {
	const (
		broker     = "process.roles=broker node.id=2 listeners=PLAINTEXT://127.0.0.1:9092 "
		controller = "process.roles=controller listeners=CONTROLLER://127.0.0.1:9093 "
	)
	for _, c := range []struct {
		level           int16
		overrides, want string
	}{
		{21, "unclean.leader.election.enable=true delete.topic.enable=false", ""},
		{21, broker, ""},
		{21, broker + "unclean.leader.election.enable=true", "can lose records"},
		{22, controller, ""},
	} {
		image := imageWithTopic()
		image.Features[metadataVersion] = c.level
		_, _, report := translated(t, image, strings.Fields(c.overrides)...)
		if !says(report.Notes, c.want) {
			t.Errorf("at level %d with %q: got %q", c.level, c.overrides, report.Notes)
		}
	}
}

func TestAMereBrokerWithoutAnAuthorizerMayNotAdoptACLs(t *testing.T) {
	image := imageWithTopic()
	image.ACLs[[16]byte{}] = kraft.ACL{
		Type: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:eve", Host: "*", Operation: kmsg.ACLOperationDelete, Permission: kmsg.ACLPermissionTypeDeny,
	}
	for authorizer, want := range map[string]string{"": "this broker would not", "org.apache.kafka.metadata.authorizer.StandardAuthorizer": ""} {
		_, _, report := translated(t, image, "process.roles=broker", "node.id=2", "listeners=PLAINTEXT://127.0.0.1:9092", "authorizer.class.name="+authorizer)
		if !says(report.Refusals, want) {
			t.Errorf("with %q: refused %q", authorizer, report.Refusals)
		}
	}
}

// says reports whether there is just one line, which has want in it, or none if that is empty.
func says(lines []string, want string) bool {
	return want == "" && len(lines) == 0 || want != "" && len(lines) == 1 && strings.Contains(lines[0], want)
}

func TestPasswordsAreEncrypted(t *testing.T) {
	const key = "listener.name.ssl.ssl.key.password"
	image := imageWithTopic()
	image.Settings[kraft.Resource{Type: kmsg.ConfigResourceTypeBroker, Name: "2"}] = map[string]string{key: "hunter2"}
	draft, settings, _ := translated(t, image, "password.encoder.secret=shared")
	stored, err := znode.Config(t.Context(), draft, znode.BrokerEntity(2))
	check(t, err)
	if opened, problems := password.NewVault(settings.PasswordEncoder()).Open(stored); opened[key] != "hunter2" || strings.Contains(stored[key], "hunter2") {
		t.Errorf("%v opens as %v, %v", stored, opened, problems)
	}
}

func TestAReassignmentAndTheProducerIDsGoOn(t *testing.T) {
	image := imageWithTopic()
	image.NextProducerID = 3000
	want := znode.Assignment{Replicas: []int32{2, 1}, Adding: []int32{2}, Removing: []int32{1}}
	image.Topics[kafka.TopicID{1}].Partitions[0] = &kraft.Partition{Replicas: want.Replicas, Adding: want.Adding, Removing: want.Removing}
	draft, _, _ := translated(t, image)
	topic, err := znode.ReadTopic(t.Context(), draft, "t")
	check(t, err)
	block, _, err := znode.NextProducerIDBlock(t.Context(), draft, 1)
	check(t, err)
	if !reflect.DeepEqual(topic.Partitions[0], want) || block.First != 3000 {
		t.Errorf("got %+v and %+v", topic, block)
	}
}

func TestWhoMayLead(t *testing.T) {
	type ids = []int32
	for name, c := range map[string]struct {
		kraft.Partition
		isr, unsure ids
	}{
		"after a kill":                   {kraft.Partition{Replicas: ids{1, 2, 3}, ISR: ids{3, 1}}, ids{1, 3}, ids{}},
		"below the minimum":              {kraft.Partition{Replicas: ids{1, 2, 3}, ISR: ids{3}, Eligible: ids{2}, LastKnown: ids{1}}, ids{3}, ids{2}},
		"after a clean stop":             {kraft.Partition{Replicas: ids{1, 2, 3}, Eligible: ids{2}, LastKnown: ids{3}}, ids{2, 3}, ids{2, 3}},
		"after one of an only replica":   {kraft.Partition{Replicas: ids{1}, Eligible: ids{1}}, ids{1}, nil},
		"when Kafka has forgotten whose": {kraft.Partition{Replicas: ids{1, 2}, LastKnown: ids{9}}, ids{1, 2}, ids{1, 2}},
	} {
		c.LeaderEpoch = 7
		want := znode.State{Leader: znode.NoLeader, LeaderEpoch: 7, ISR: c.isr, Unsure: c.unsure}
		if got := leaderlessState(&c.Partition); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBrokersWaitForOneAnotherOnlyIfTheirReportsFit(t *testing.T) {
	for partitions, awaited := range map[int32]int{10_000: 2, 10_001: 0} {
		image := imageWithTopic()
		for index := range partitions {
			image.Topics[kafka.TopicID{1}].Partitions[index] = &kraft.Partition{Replicas: []int32{1, 2}}
		}
		draft, _, _ := translated(t, image)
		snap, err := takeSnapshot(t.Context(), draft)
		check(t, err)
		n := kraftNode{own: quorum.Dir(t.TempDir())}
		check(t, n.writeSeed(t.Context(), snap, quorum.Rank{Epoch: 1}))
		seed, err := n.own.OpenSeed()
		check(t, err)
		_, brokers, err := znode.ReadLogEnds(t.Context(), seed.Connect())
		check(t, errors.Join(err, seed.Close()))
		if len(brokers) != awaited {
			t.Errorf("with %d partitions, brokers wait for %v", partitions, brokers)
		}
	}
}
