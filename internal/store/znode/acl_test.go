package znode

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const kafkasACLs = `{"version":1,"acls":[{"principal":"User:a","permissionType":"Allow","operation":"DescribeConfigs","host":"*"}]}`

func TestACLsAreStoredAsKafkaStoresThem(t *testing.T) {
	entries := []ACLEntry{{"User:a", "*", kmsg.ACLOperationDescribeConfigs, kmsg.ACLPermissionTypeAllow}}
	if got := string(encodeACLs(entries)); got != kafkasACLs {
		t.Errorf("got %s", got)
	}
	pattern := ACLPattern{Type: kmsg.ACLResourceTypeTransactionalId, Name: "a:b"}
	if got, err := DecodeACLChange(LiteralACLChanges, []byte("TRANSACTIONAL_ID:a:b")); got != pattern || got.Path() != "/kafka-acl/TransactionalId/a:b" {
		t.Errorf("got %s, %v", got.Path(), err)
	}
}

func FuzzACLs(f *testing.F) {
	for _, seed := range []string{kafkasACLs, "TOPIC:t", `{"version":1,"resourceType":"TOPIC","name":"t","patternType":"PREFIXED"}`, "TOPIC:../x", "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, _ := decodeACLs(data); len(entries) > 0 {
			if again, err := decodeACLs(encodeACLs(entries)); !slices.Equal(again, entries) {
				t.Errorf("%v comes back as %v, %v", entries, again, err)
			}
		}
		for _, feed := range []Feed{LiteralACLChanges, PrefixedACLChanges} {
			if pattern, err := DecodeACLChange(feed, data); err == nil && pattern.Check() != nil {
				t.Errorf("accepted %+v", pattern)
			}
		}
	})
}
