package node

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func listACLs(tb testing.TB, to kmsg.Requestor, version int16, name *string, pattern kmsg.ACLResourcePatternType) (listed []string) {
	tb.Helper()
	resp := ask[*kmsg.DescribeACLsResponse](tb, to, version, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourceName: name, ResourcePatternType: pattern,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	must(tb, kerr.ErrorForCode(resp.ErrorCode))
	for _, resource := range resp.Resources {
		for _, entry := range resource.ACLs {
			listed = append(listed, fmt.Sprint(resource.ResourcePatternType, " ", resource.ResourceName, " ", entry.Operation))
		}
	}
	return listed
}

func prefixed(r right) right {
	r.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	return r
}

func TestACLsAreDescribedAndOutliveARestart(t *testing.T) {
	t.Parallel()
	b := startBroker(t, guardedSettings...)
	onTopic := func(op kmsg.ACLOperation, name string) right { return rightTo(op, kmsg.ACLResourceTypeTopic, name) }
	b.grantOnly(onTopic(opRead, "orders"), onTopic(opRead, "orders"), prefixed(onTopic(opWrite, "or")), onTopic(opDescribe, "*"), onTopic(opAlter, "x"))
	b.stop()
	b.start()
	conn := b.connect()
	wantEqual(t, "all", listACLs(t, conn, 3, nil, kmsg.ACLResourcePatternTypeAny),
		[]string{"LITERAL * DESCRIBE", "PREFIXED or WRITE", "LITERAL orders READ", "LITERAL x ALTER"})
	wantEqual(t, "matching", listACLs(t, conn, 3, new("orders"), kmsg.ACLResourcePatternTypeMatch),
		[]string{"LITERAL * DESCRIBE", "PREFIXED or WRITE", "LITERAL orders READ"})
	wantEqual(t, "v0, which knows no prefixes", listACLs(t, conn, 0, nil, kmsg.ACLResourcePatternTypeAny),
		[]string{"LITERAL * DESCRIBE", "LITERAL orders READ", "LITERAL x ALTER"})

	nameless, untyped := onTopic(opRead, ""), onTopic(opRead, "t")
	untyped.Principal = "alice"
	for _, result := range ask[*kmsg.CreateACLsResponse](t, conn, 3, &kmsg.CreateACLsRequest{Creations: []right{
		nameless, untyped, onTopic(kmsg.ACLOperationAny, "t"), onTopic(opRead, "../t"), rightTo(opAlter, kmsg.ACLResourceTypeCluster, "mine"),
	}}).Results {
		wantCode(t, result.ErrorCode, kerr.InvalidRequest)
	}
}

func TestACLRequestsSayThatThereIsNoAuthorizer(t *testing.T) {
	t.Parallel()
	conn := startBroker(t).connect()
	wantCode(t, ask[*kmsg.DescribeACLsResponse](t, conn, 3, kmsg.NewPtrDescribeACLsRequest()).ErrorCode, kerr.SecurityDisabled)
	create := &kmsg.CreateACLsRequest{Creations: []right{topicRight(opRead)}}
	wantCode(t, ask[*kmsg.CreateACLsResponse](t, conn, 3, create).Results[0].ErrorCode, kerr.SecurityDisabled)
}

func TestHowACLsCombine(t *testing.T) {
	t.Parallel()
	b := startBroker(t, append(slices.Clone(guardedSettings), "allow.everyone.if.no.acl.found=true")...)
	b.createTopic(hidden, 1)
	alice := b.connectAsUser("alice")
	changed := func(r right, change func(*right)) right { change(&r); return r }
	deny := func(r right) right {
		return changed(r, func(r *right) { r.PermissionType = kmsg.ACLPermissionTypeDeny })
	}
	named := func(r right, name string) right { return changed(r, func(r *right) { r.ResourceName = name }) }
	read, all := topicRight(opRead), topicRight(kmsg.ACLOperationAll)
	const everything = "[READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS]"
	for _, c := range []struct {
		want   string
		rights []right
	}{
		{everything, nil},
		{everything, []right{prefixed(named(deny(all), "hiddenx"))}},
		{"[READ DESCRIBE]", []right{read}},
		{"[READ DESCRIBE]", []right{prefixed(named(read, "hid"))}},
		{"[READ DESCRIBE]", []right{named(read, "*")}},
		{"[READ DESCRIBE]", []right{changed(read, func(r *right) { r.Principal, r.Host = "User:*", "127.0.0.1" })}},
		{"[DESCRIBE]", []right{read, deny(named(read, "*"))}},
		{"[DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS]", []right{topicRight(opDescribe), topicRight(kmsg.ACLOperationAlterConfigs)}},
		{"[]", []right{all, prefixed(named(deny(all), "h"))}},
		{"[]", []right{changed(all, func(r *right) { r.Host = "192.0.2.1" })}},
		{"[]", []right{changed(all, func(r *right) { r.Principal = "User:bob" })}},
	} {
		b.grantOnly(c.rights...)
		req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(hidden)}}, IncludeTopicAuthorizedOperations: true}
		bits, allowed := ask[*kmsg.MetadataResponse](t, alice, 12, req).Topics[0].AuthorizedOperations, []kmsg.ACLOperation{}
		for op := range kmsg.ACLOperationDescribeTokens {
			if bits&(1<<op) != 0 {
				allowed = append(allowed, op)
			}
		}
		wantEqual(t, fmt.Sprint(c.rights), fmt.Sprint(allowed), c.want)
	}
}

func TestAFetchSessionFollowsRightsChangedThroughAnotherBroker(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, guardedSettings...)
	c.place(1, 2)
	alice, req := c[0].connectAsUser("alice"), fetchRequest(placed.Topic, 0)
	req.SessionEpoch = 0
	c[0].writePlaced("a")
	awaitAnswer := func(want *kerr.Error, values ...string) {
		t.Helper()
		eventually(t, fmt.Sprint("the answer ", want, values), func() bool {
			resp := ask[*kmsg.FetchResponse](t, alice, 12, req)
			req.SessionID, req.SessionEpoch = resp.SessionID, req.SessionEpoch+1
			got := resp.Topics[0].Partitions[0]
			return kerr.TypedErrorForCode(got.ErrorCode) == want && slices.Equal(valuesIn(t, got.RecordBatches), values)
		})
	}
	awaitAnswer(kerr.TopicAuthorizationFailed)
	c[1].grantOnly(rightTo(opRead, kmsg.ACLResourceTypeTopic, placed.Topic))
	awaitAnswer(nil, "a")
	c[1].grantOnly()
	awaitAnswer(kerr.TopicAuthorizationFailed)
}

func TestOnlyARealFollowerGetsTheSessionsKeptForFollowers(t *testing.T) {
	t.Parallel()
	b := startBroker(t, guardedSettings...)
	b.createTopic("orders", 1)
	alice, req := b.connectAsUser("alice"), fetchRequest("orders", 0)
	req.SessionEpoch, req.ReplicaID = 0, 7
	b.grantOnly(rightTo(opRead, kmsg.ACLResourceTypeTopic, "orders"))
	denied := ask[*kmsg.FetchResponse](t, alice, 12, req)
	wantCode(t, denied.Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	wantEqual(t, "the session without ClusterAction", denied.SessionID, 0)
	b.grantOnly(clusterRight(kmsg.ACLOperationClusterAction))
	wantEqual(t, "whether there is a session with it", ask[*kmsg.FetchResponse](t, alice, 12, req).SessionID != 0, true)
}
