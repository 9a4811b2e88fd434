package security

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestTheReportOnStores(t *testing.T) {
	l, err := tlsListener(t,
		"ssl.keystore.location=testdata/three-keys.p12", "ssl.keystore.password=hunter2", "ssl.truststore.location=testdata/odd-roots.pem")
	must(t, err)
	var got []StoreFinding
	for _, f := range l.Stores(time.Now().AddDate(100, 0, 0)) {
		f.Text, _, _ = strings.Cut(f.Text, ";")
		f.Text, _, _ = strings.Cut(f.Text, " (x509")
		got = append(got, f)
	}
	want := []StoreFinding{
		{"the key store is PKCS#12, and its ECDSA key has a chain of 1 certificate", false},
		{`the key store has 2 keys, and "p" is shown to any peer that it suits`, true},
		{"the key store has 1 entry that cannot be used: a key is DSA, which is not supported", true},
		{"the trust store is PEM, and trusts 1 certificate", false},
		{`the trust store has 1 entry that cannot be used: the certificate for "CN=brainpool" is not supported`, true},
		{`the trust store has 1 expired certificate, such as "CN=negative"`, true},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
