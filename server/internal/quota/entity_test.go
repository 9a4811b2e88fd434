package quota

import (
	"math"
	"testing"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

func FuzzStoredQuotas(f *testing.F) {
	f.Add("ann/clients/%3Cdefault%3E", "producer_byte_rate", " 1e3 ")
	f.Add("<default>", "connection_creation_rate", "NaN")
	f.Fuzz(func(t *testing.T, name, key, text string) {
		for _, kind := range NodeKinds {
			quotas, _ := entityOf(znode.Entity{Kind: kind, Name: name}).quotasIn(map[string]string{key: text})
			for kind, value := range quotas {
				if kind.String() != key || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
					t.Errorf("%q=%q is read as %v=%v", key, text, kind, value)
				}
			}
		}
	})
}

func TestAStoredClientIDThatIsNotUTF8IsReadAsThatOfARequest(t *testing.T) {
	client := znode.Entity{Kind: znode.ClientKind, Name: "caf%E9"}
	for _, node := range []znode.Entity{client, znode.UserEntity("alice").WithClient(client)} {
		if got := entityOf(node).Client; got != named("caf\uFFFD") {
			t.Errorf("%s is the quota of %+v", node.Path(), got)
		}
	}
}
