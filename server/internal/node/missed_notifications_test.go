package node

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
)

// Writing nodes with no notification leaves what a broker finds once the notifications are purged.
func TestANewSessionMakesUpForMissedNotifications(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, guardedSettings...)
	b := c[0]
	c.place(1)
	b.grantOnly(rightTo(opRead, kmsg.ACLResourceTypeTopic, placed.Topic))
	wantCode(t, setCredentials(t, b.handlers, scramCredential(t, "sam", "secret", security.SHA256)), nil)
	mayRead := func() bool {
		return b.acls.Allows(acl.Client{Principal: "User:alice"}, opRead, kmsg.ACLResourceTypeTopic, placed.Topic)
	}
	wantEqual(t, "whether alice may read at first", mayRead(), true)

	_, err := b.store.Multi(t.Context(),
		store.Set(znode.TopicEntity(placed.Topic).Path(), []byte(`{"version":1,"config":{"retention.ms":"36000000000"}}`), store.AnyVersion),
		store.Delete(znode.UserEntity("sam").Path(), store.AnyVersion),
		store.Delete("/kafka-acl/Topic/"+placed.Topic, store.AnyVersion))
	must(t, err)
	b.session.Expire()

	eventually(t, "the longer retention", func() bool { return b.engine.TopicLogs(placed.Topic)[0].Config().Retention == 10_000*time.Hour })
	eventually(t, "the right to go", func() bool { return !mayRead() })
	eventually(t, "the user to go", func() bool { _, known := b.users.User(security.SHA256, "sam"); return !known })
}
