//go:build integration

package swap

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const applicationPrincipal = "User:" + harness.PlainUser

// newSecuredCluster has SASL_SSL between brokers and to clients, ACLs, and zookeeper.set.acl=true.
func newSecuredCluster(t *testing.T, zk *harness.SecureZooKeeper) *cluster {
	t.Helper()
	c := newCluster(t, zk.ZooKeeper, harness.Settings{"authorizer.class.name": aclAuthorizer, "super.users": "User:" + harness.BrokerUser})
	var seeds []string
	for _, b := range c.brokers {
		seeds = append(seeds, b.Secure(zk)[harness.SASLListener])
		b.Settings["zookeeper.connect"] += chroot(t)
	}
	c.brokers[0].CreateBrokerUser()
	as := func(login sasl.Mechanism) access {
		return access{t, seeds, []kgo.Opt{kgo.SASL(login)}, zk.Authority.Client()}
	}
	c.operator = as(scram.Auth{User: harness.BrokerUser, Pass: harness.UserPassword}.AsSha512Mechanism())
	c.application = as(plain.Auth{User: harness.PlainUser, Pass: harness.UserPassword}.AsMechanism())
	c.guarded = true
	return c
}

// newKerberizedCluster has Kerberos between brokers, to clients and to ZooKeeper, ACLs, and zookeeper.set.acl=true.
func newKerberizedCluster(t *testing.T) *cluster {
	t.Helper()
	realm := harness.StartRealm(t)
	zk := realm.StartZooKeeper(t)
	c := newCluster(t, zk, harness.Settings{
		"authorizer.class.name": aclAuthorizer, "super.users": "User:" + harness.ServiceName,
		"connections.max.reauth.ms": "5000",
	})
	var seeds []string
	for _, b := range c.brokers {
		realm.Join(b, zk, chroot(t))
		seeds = append(seeds, b.OfferToBrokers(realm.Login()))
	}
	as := func(login harness.Login) access {
		return access{t: t, seeds: seeds, options: []kgo.Opt{kgo.SASL(login.ForFranz(t))}}
	}
	c.operator, c.application = as(realm.BrokerLogin()), as(realm.Login())
	c.guarded = true
	return c
}

// admitApplication lets the application use the names of the load, and no others.
func (c *cluster) admitApplication() {
	c.t.Helper()
	allow := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Allow(applicationPrincipal).Operations(kadm.OpRead, kadm.OpWrite).ResourcePatternType(kadm.ACLPatternPrefixed)
	}
	c.operator.createACLs(allow().Groups(loadPrefix).TransactionalIDs(loadPrefix))
	c.operator.createACLs(allow().Topics(loadPrefix)) // last, as brokers learn of ACLs in order
	c.awaitVerdict(loadPrefix+"absent", kerr.UnknownTopicOrPartition)
}

// grantAndRevoke changes an ACL on one broker, and has all of them obey it.
func (c *cluster) grantAndRevoke(topic string, through int32) {
	c.t.Helper()
	client := c.operator.client()
	defer client.Close()
	broker := client.SeedBrokers()[through-1]
	c.awaitVerdict(topic, kerr.TopicAuthorizationFailed)
	created, err := (&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: applicationPrincipal, Host: "*", Operation: kmsg.ACLOperationDescribe, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}).RequestWith(patient(c.t), broker)
	harness.Check(c.t, err)
	harness.Check(c.t, kerr.ErrorForCode(created.Results[0].ErrorCode))
	c.awaitVerdict(topic, nil)
	deleted, err := (&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}).RequestWith(patient(c.t), client.SeedBrokers()[through%brokerCount])
	harness.Check(c.t, err)
	harness.Check(c.t, kerr.ErrorForCode(deleted.Results[0].ErrorCode))
	c.awaitVerdict(topic, kerr.TopicAuthorizationFailed)
}

// awaitVerdict waits until every broker answers the application's question about a topic with want.
func (c *cluster) awaitVerdict(topic string, want error) {
	c.t.Helper()
	c.application.eventually("every broker's verdict on "+topic, func(ctx context.Context, client *kgo.Client) (wrong error) {
		for _, seed := range client.SeedBrokers() {
			view, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(ctx, seed)
			if err != nil {
				return err
			}
			wrong = errors.Join(wrong, wantError(kerr.ErrorForCode(view.Topics[0].ErrorCode), want))
		}
		return wrong
	})
}
