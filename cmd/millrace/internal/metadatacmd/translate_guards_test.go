package metadatacmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/password"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

func TestAControllerIsRefusedUnlessTheBrokersGuardAsMuch(t *testing.T) {
	const (
		controller = "process.roles=controller listeners=CONTROLLER://127.0.0.1:9093 "
		broker     = "process.roles=broker node.id=2 controller.listener.names=CONTROLLER controller.quorum.voters=1@127.0.0.1:9093 log.dirs=unused "
		acls       = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer "
		kept       = "delete.topic.enable=false "
	)
	for _, c := range []struct {
		replica           int32
		own, theirs, want string
	}{
		{1, controller, "", ""},
		{1, controller + kept, "", "--broker"},
		{1, controller + acls, "", "--broker"},
		{1, kept, "", ""},
		{2, kept, "", "--broker"},
		{2, kept, broker, "delete.topic.enable=false there"},
		{2, controller + kept, broker + kept, ""},
		{2, controller + acls, broker, "authorizer.class.name there"},
		{2, controller + acls, broker + acls + "allow.everyone.if.no.acl.found=true", "allow.everyone.if.no.acl.found=false there"},
		{2, controller + acls + "super.users=User:a", broker + acls + "super.users=User:a;User:b", `"User:b"`},
		{2, controller + acls + "super.users=User:a;User:b", broker + acls + "super.users=User:a", ""},
	} {
		image := imageWithTopic()
		for _, topic := range image.Topics {
			topic.Partitions[0].Replicas = []int32{c.replica}
		}
		var paths []string
		if c.theirs != "" {
			paths = append(paths, filepath.Join(t.TempDir(), "broker.properties"))
			check(t, os.WriteFile(paths[0], []byte(strings.ReplaceAll(c.theirs, " ", "\n")), 0o600))
		}
		brokers, err := loadBrokerFiles(paths)
		check(t, err)
		_, settings, _ := translated(t, image, strings.Fields(c.own)...)
		var report adoptReport
		_, err = translate(t.Context(), image, settings, brokers, &report)
		if check(t, err); !says(report.Refusals, c.want) {
			t.Errorf("%q beside %q: refused %q", c.own, c.theirs, report.Refusals)
		}
	}
}

func TestKafka4sLimitOnTimestampsIsKeptUnlessAFileSetsAnother(t *testing.T) {
	ahead := config.LogMessageTimestampAfterMax
	for _, c := range []struct {
		level     int16
		overrides string
		want      time.Duration // or 0 for no limit
	}{
		{22, "", time.Hour},
		{22, "log.message.timestamp.difference.max.ms=5", time.Hour}, // which Kafka 4 does not have
		{22, ahead.Key() + "=5", 5 * time.Millisecond},
		{21, "", 0},
	} {
		image := imageWithTopic()
		image.Features[metadataVersion] = c.level
		draft, live, _ := translated(t, image, strings.Fields(c.overrides)...)
		for range 2 { // A reload begins with the last result.
			var err error
			live, _, err = password.NewVault(live.PasswordEncoder()).Overlay(t.Context(), draft, live, znode.BrokerEntity(1))
			check(t, err)
			if got := ahead.Of(live); c.want != 0 && got != c.want || c.want == 0 && ahead.IsSet(live) {
				t.Errorf("at level %d with %q: got %v", c.level, c.overrides, got)
			}
		}
	}
}
