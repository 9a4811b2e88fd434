package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAStoredCredentialOrQuotaCanBeNamedByBytesThatAreNotUTF8(t *testing.T) {
	const name = "caf\xe9"
	credentials := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name}}}
	entity := []kmsg.AlterClientQuotasRequestEntryEntity{{Name: new(name)}}
	quotas := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: entity}}}
	for req, field := range map[kmsg.Request]*string{credentials: &credentials.Deletions[0].Name, quotas: entity[0].Name} {
		if err := ReplaceInvalidText(req); err != nil || *field != name {
			t.Errorf("%T names %q, %v", req, *field, err)
		}
	}
}
