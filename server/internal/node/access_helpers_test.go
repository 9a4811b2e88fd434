package node

import (
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/auth/acl"
)

// guardedSettings turn ACLs on. The first listener serves a super user, and the second alice and bob.
var guardedSettings = []string{
	"authorizer.class.name=kafka.security.authorizer.AclAuthorizer", "super.users=User:root; User:ANONYMOUS",
	"listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms=PLAIN",
	"listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule " +
		`required user_alice="alice" user_bob="bob";`,
}

func (b *testBroker) connectWith(listener, clientID string) *wire.Client {
	address := b.sockets.Addr(listener).String()
	client := wire.NewClient(wire.ClientOptions{
		Dial:     func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) },
		ClientID: clientID, Timeout: testPatience,
	})
	b.t.Cleanup(client.Close)
	return client
}

func (b *testBroker) connectAsUser(user string) *wire.Client {
	b.t.Helper()
	client := b.connectWith("SASL_PLAINTEXT", "test")
	ask[*kmsg.SASLHandshakeResponse](b.t, client, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	login := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: fmt.Appendf(nil, "\x00%s\x00%[1]s", user)}
	must(b.t, kerr.ErrorForCode(ask[*kmsg.SASLAuthenticateResponse](b.t, client, 2, login).ErrorCode))
	return client
}

// right allows alice one operation on one resource.
type right = kmsg.CreateACLsRequestCreation

func rightTo(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) right {
	return right{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:alice", Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func clusterRight(op kmsg.ACLOperation) right {
	return rightTo(op, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

func everyACL() kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

// grantOnly replaces all ACLs.
func (b *testBroker) grantOnly(rights ...right) {
	b.t.Helper()
	wipe := &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{everyACL()}}
	must(b.t, kerr.ErrorForCode(ask[*kmsg.DeleteACLsResponse](b.t, b.handlers, 3, wipe).Results[0].ErrorCode))
	for _, result := range ask[*kmsg.CreateACLsResponse](b.t, b.handlers, 3, &kmsg.CreateACLsRequest{Creations: slices.Clone(rights)}).Results {
		must(b.t, kerr.ErrorForCode(result.ErrorCode))
	}
}

// storedVersions returns the last change of every znode from node down.
func (b *testBroker) storedVersions(tb testing.TB, node string, into map[string]int64) map[string]int64 {
	tb.Helper()
	if node == znode.MarksPath { // which the broker writes by itself
		return into
	}
	_, stat, err := b.store.Get(tb.Context(), node)
	must(tb, err)
	into[node] = stat.Mzxid
	children, err := b.store.Children(tb.Context(), node)
	must(tb, err)
	for _, child := range children {
		b.storedVersions(tb, path.Join(node, child), into)
	}
	return into
}
