//go:build integration

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var accessScenarios = []scenario{
	{"acls", []kmsg.Key{kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs}, playACLs},
	{"denied", nil, playDenied},
	{"rights", nil, playRights},
	{"quotas", []kmsg.Key{kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas}, playQuotas},
}

const anyACL = 1 // in each of a filter's enumerations

func aclOn(kind kmsg.ACLResourceType, name, user string, op kmsg.ACLOperation) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func prefixed(acl kmsg.CreateACLsRequestCreation) kmsg.CreateACLsRequestCreation {
	acl.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	return acl
}

func createACL(acls ...kmsg.CreateACLsRequestCreation) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: acls}
}

func describeACLs(name string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{ResourceType: anyACL, ResourceName: &name, ResourcePatternType: anyACL, Operation: anyACL, PermissionType: anyACL}
}

func deleteACLs(name string) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{
		{ResourceType: anyACL, ResourceName: &name, ResourcePatternType: anyACL, Operation: anyACL, PermissionType: anyACL},
	}}
}

// clearACLs compares the deletion of all that there are.
func (c *conn) clearACLs() {
	all := deleteACLs("")
	all.Filters[0].ResourceName, all.Version = nil, c.newest[kmsg.DeleteACLs]
	c.askAsIs("what there was", all)
}

func playACLs(c *conn) {
	name := c.newName()
	special := values{
		"ResourceType": {0, 1, 3, 4, 5, 6, 7, 8}, "ResourcePatternType": {0, 1, 2, 3, 4, 5}, "Operation": {0, 1, 2, 3, 8, 13, 14, 15},
		"PermissionType": {0, 1, 2, 3, 4}, "Principal": {"", "carol", "User:", "User:*", "User:carol", "Group:a:b"},
		"Host": {"", "*", "127.0.0.1", "not a host"}, "ResourceName": {"", "*", "a b", name + "more"},
	}
	acl := aclOn(kmsg.ACLResourceTypeTopic, name, "carol", kmsg.ACLOperationRead)
	c.vary(special, func(try try) {
		try(createACL(acl))
		c.clearACLs()
	})

	other := aclOn(kmsg.ACLResourceTypeGroup, name, "dave", kmsg.ACLOperationAll)
	other.PermissionType, other.Host = kmsg.ACLPermissionTypeDeny, "127.0.0.1"
	several := createACL(acl, other, prefixed(acl), aclOn(kmsg.ACLResourceTypeTopic, "*", "*", kmsg.ACLOperationDescribe))
	c.must(several)
	c.ask("again", createACL(acl))
	c.varyAlone(special, describeACLs(name))
	c.vary(special, func(try try) {
		c.must(several)
		try(deleteACLs(name))
	})
	c.clearACLs()
}

// playDenied sends every request at every version as a user without rights.
func playDenied(c *conn) {
	bob := c.as("bob")
	for _, req := range c.samples(c.newScene()) {
		bob.askEveryVersion("", req)
	}
}

// playRights sends every request as a user who may do one thing, either to the cluster or to all that the request names.
func playRights(c *conn) {
	bob := c.as("bob")
	attempt := func(where string, op kmsg.ACLOperation, rights func(scene) *kmsg.CreateACLsRequest) {
		s := c.newScene()
		c.variation = fmt.Sprint(op, " on ", where)
		c.must(rights(s))
		for _, req := range c.samples(s) {
			if req.Key() != kmsg.CreateDelegationToken.Int16() { // which needs no right
				bob.ask("", req)
			}
		}
		c.clearACLs()
		c.disown(s.prefix)
	}
	for op := kmsg.ACLOperationAll; op <= kmsg.ACLOperationIdempotentWrite; op++ {
		attempt("the cluster", op, func(scene) *kmsg.CreateACLsRequest {
			return createACL(aclOn(kmsg.ACLResourceTypeCluster, "kafka-cluster", "bob", op))
		})
		attempt("the resources", op, func(s scene) *kmsg.CreateACLsRequest {
			return createACL(prefixed(aclOn(kmsg.ACLResourceTypeTopic, s.prefix, "bob", op)),
				prefixed(aclOn(kmsg.ACLResourceTypeGroup, s.prefix, "bob", op)), prefixed(aclOn(kmsg.ACLResourceTypeTransactionalId, s.prefix, "bob", op)))
		})
	}
	attempt("all but topics", kmsg.ACLOperationAll, func(s scene) *kmsg.CreateACLsRequest {
		return createACL(aclOn(kmsg.ACLResourceTypeGroup, s.member.group, "bob", kmsg.ACLOperationAll),
			aclOn(kmsg.ACLResourceTypeTransactionalId, *s.producer.name, "bob", kmsg.ACLOperationAll))
	})
}

// quotaEntity takes types and names in turn.
func quotaEntity(parts ...string) (entity []kmsg.AlterClientQuotasRequestEntryEntity) {
	for i := 0; i < len(parts); i += 2 {
		entity = append(entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: parts[i], Name: &parts[i+1]})
	}
	return entity
}

func setQuota(entity []kmsg.AlterClientQuotasRequestEntryEntity, bytesPerSecond float64) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: entity, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: bytesPerSecond}},
	}}}
}

func describeQuotas(kind, name string) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: kind, Match: &name}}}
}

func playQuotas(c *conn) {
	const generous = 1 << 40 // a default quota applies to this test too
	c.vary(values{
		"Type": {"", unknownName, "client-id"}, "Name": {nil, ""},
		"Key": {"", unknownName, "consumer_byte_rate", "request_percentage", "controller_mutation_rate", "connection_creation_rate", "SCRAM-SHA-256"},
	}, func(try try) {
		req := setQuota(quotaEntity("user", c.newName()), generous)
		try(req)
		c.ask("the outcome", &kmsg.DescribeClientQuotasRequest{})
		for _, entity := range [][]kmsg.AlterClientQuotasRequestEntryEntity{req.Entries[0].Entity, {{Type: "user"}}} {
			removal := setQuota(entity, 0)
			removal.Entries[0].Ops[0].Remove = true
			c.ask("removes", removal)
		}
	})

	// Kafka would ask the DNS about any name but an IPv4 address.
	address := setQuota(quotaEntity("ip", "192.0.2.1"), 100)
	address.ValidateOnly, address.Entries[0].Ops[0].Key = true, "connection_creation_rate"
	c.variation = "an address"
	c.varyAlone(values{"ValidateOnly": {}, "Name": {nil, ""}, "Value": {-1, 0, 0.5, 1 << 31}}, address)
	c.variation = ""

	name := c.newName() + " /%é*"
	c.ask("a user", setQuota(quotaEntity("user", name), 1000))
	c.ask("a client", setQuota(quotaEntity("client-id", name), 2000))
	c.ask("both", setQuota(quotaEntity("user", name, "client-id", name), 3000))
	c.ask("a user and an address", setQuota(quotaEntity("user", name, "ip", "192.0.2.1"), 3000))
	c.varyAlone(values{"EntityType": {"", unknownName, "client-id", "ip"}, "MatchType": {1, 2, 3}}, describeQuotas("user", name))
}
