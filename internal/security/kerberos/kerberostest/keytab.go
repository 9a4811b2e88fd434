package kerberostest

import (
	"os"
	"testing"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
	"github.com/oiweiwei/gokrb5.fork/v9/keytab"
)

// WriteKeytab writes a keytab for a principal of [Realm] that no KDC knows. It needs none of MIT's tools.
func WriteKeytab(tb testing.TB, path, principal string) {
	tb.Helper()
	table := keytab.New()
	if err := table.AddEntry(principal, Realm, "password", time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96); err != nil {
		tb.Fatal(err)
	}
	data, err := table.Marshal()
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		tb.Fatal(err)
	}
}
