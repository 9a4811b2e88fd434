package security

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/millrace-broker/millrace/internal/security/pbe"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

func contentOf(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	must(tb, err)
	return string(data)
}

func wantIdentity(t *testing.T, form string, store keyStore, want securitytest.Identity) {
	t.Helper()
	got, err := store.asKeyStore()
	if err != nil || !got.keys[0].chain[0].Equal(want.Certificate) || !want.Key.Equal(got.keys[0].key) {
		t.Errorf("%s: the store gives another identity, or %v", form, err)
	}
}

func TestPEMIsReadHoweverItIsSaved(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	own := authority.Issue("broker")
	text := "Bag Attributes\n" + contentOf(t, authority.TrustStore(securitytest.PEM)) + contentOf(t, own.KeyStore(securitytest.PEM))
	for form, saved := range asSaved(text) {
		wantIdentity(t, form, keyStore{Location: securitytest.WriteFile(t, saved)}, own)
	}
	wantIdentity(t, "on one line", keyStore{Text: strings.ReplaceAll(text, "\n", " ")}, own)
	wantIdentity(t, "without line breaks", keyStore{Text: strings.ReplaceAll(text, "\n", "")}, own)

	der, err := pkcs8.MarshalPrivateKey(own.Key, []byte("hunter2"), nil)
	must(t, err)
	encrypted := string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der})) + text
	wantIdentity(t, "encrypted", keyStore{Text: encrypted, KeyPassword: "hunter2"}, own)
	for _, password := range []string{"", "hunter2!"} {
		_, err = keyStore{Text: encrypted, KeyPassword: password}.asKeyStore()
		wantError(t, err, "ssl.key.password")
	}
}

func TestAKeyEncryptedForOldJavaIsRead(t *testing.T) {
	const path = "testdata/triple-des.pem"
	_, err := keyStore{Location: path, KeyPassword: "hunter2"}.asKeyStore() // which matches the key with its certificate
	must(t, err)
	_, err = keyStore{Location: path, KeyPassword: "hunter2!"}.asKeyStore()
	wantError(t, err, "ssl.key.password")
}

func TestAFaultyStoreIsExplained(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	own := authority.Issue("broker")
	text, jks := contentOf(t, own.KeyStore(securitytest.PEM)), contentOf(t, own.KeyStore(securitytest.JKS))
	key, _, _ := strings.Cut(text, "-----BEGIN CERT")
	trusted := contentOf(t, authority.TrustStore(securitytest.PEM))
	for content, want := range map[string]string{
		jks: "ssl.keystore.password is wrong",
		contentOf(t, own.KeyStore(securitytest.PKCS12)): "ssl.keystore.password is wrong",
		jks[:100]:                                "cut short",
		jks[:29] + "\xff\xff\xff\xff" + jks[33:]: "cut short", // the length of the key
		string(jceksMagic):                       "cut short",
		"hunter2":                                "not PEM, PKCS#12, JKS or JCEKS",
		trusted:                                  "no private key",
		key + trusted:                            "no certificate for its private key",
		string(own.Certificate.Raw):              "a certificate in DER",
		text + trusted[:200]:                     "PEM block 3: it has no END line",
	} {
		_, err := keyStore{Setting: "ssl.keystore", Location: securitytest.WriteFile(t, content), Password: "hunter2"}.asKeyStore()
		wantError(t, err, want)
	}
}

func TestAJKSTrustStoreNeedsNoPassword(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	held, err := keyStore{Location: authority.TrustStore(securitytest.JKS)}.asTrustStore()
	if err != nil || len(held.trusted) != 1 || !held.trusted[0].Equal(authority.Certificate) {
		t.Errorf("the store gives other authorities, or %v", err)
	}
}

func savedBytes(tb testing.TB) func([]byte, error) string {
	tb.Helper()
	return func(data []byte, err error) string {
		must(tb, err)
		return securitytest.WriteFile(tb, string(data))
	}
}

func TestPKCS12IsReadHoweverItIsProtected(t *testing.T) {
	own := securitytest.NewAuthority(t).Issue("broker")
	for name, encoder := range map[string]*pkcs12.Encoder{
		"RC2": pkcs12.LegacyRC2, "3DES": pkcs12.LegacyDES, "AES": pkcs12.Modern2023, "PBMAC1": pkcs12.Modern2026,
	} {
		for _, password := range []string{"", "hunter2", "pässwörd"} {
			path := savedBytes(t)(encoder.Encode(own.Key, own.Certificate, nil, password))
			wantIdentity(t, name, keyStore{Location: path, Password: password}, own)
			_, err := keyStore{Location: path, Password: "wrong"}.asTrustStore()
			wantError(t, err, "password is wrong")
		}
	}
}

func TestATrustStoreWithoutAMACTakesAnyPassword(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	path := savedBytes(t)(pkcs12.Passwordless.EncodeTrustStore([]*x509.Certificate{authority.Certificate}, ""))
	held, err := keyStore{Location: path, Password: "changeit"}.asTrustStore()
	if err != nil || !held.trusted[0].Equal(authority.Certificate) {
		t.Errorf("the store gives other authorities, or %v", err)
	}
}

func TestStoresOfKeytoolAreRead(t *testing.T) {
	for _, c := range []struct {
		store keyStore
		want  string
	}{
		{keyStore{Location: "testdata/outside-ascii.jks", Password: "pässwörd-密码"}, "broker"},
		{keyStore{Location: "testdata/with-secret.jceks", Password: "hunter2"}, "broker"},
		{keyStore{Location: "testdata/three-keys.p12", Password: "hunter2"}, "p"}, // as Java chooses among dsa, own and p
	} {
		held, err := c.store.asKeyStore()
		if err != nil || held.keys[0].chain[0].Subject.CommonName != c.want {
			t.Errorf("%s gives another identity, or %v", c.store.Location, err)
		}
	}
}

func TestAnOddRootDoesNotSpoilABundle(t *testing.T) {
	t.Setenv("GODEBUG", "x509negativeserial=0") // as in a program that embeds the broker
	held, err := keyStore{Location: "testdata/odd-roots.pem"}.asTrustStore()
	must(t, err)
	if len(held.trusted) != 1 || held.trusted[0].SerialNumber.Int64() != -77 || len(held.skipped) != 1 {
		t.Fatalf("%d certificates are trusted, and these are skipped: %v", len(held.trusted), held.skipped)
	}
	root := held.trusted[0]
	must(t, root.CheckSignatureFrom(root)) // so its bytes are the file's
	wantError(t, held.skipped[0], `"CN=brainpool" is not supported`)
}

func TestAKeyThatTLSCannotUseIsExplained(t *testing.T) {
	for want, id := range map[string]asn1.ObjectIdentifier{
		"DSA": {1, 2, 840, 10040, 4, 1}, "RSASSA-PSS": {1, 2, 840, 113549, 1, 1, 10}, "Ed448": {1, 3, 101, 113},
	} {
		der, err := asn1.Marshal([]any{0, pkix.AlgorithmIdentifier{Algorithm: id}, []byte{1}})
		must(t, err)
		_, err = keyStore{Text: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))}.asKeyStore()
		wantError(t, err, "a key is "+want+", which is not supported; have a certificate issued")
	}
}

func TestAStoreWithTooManyCertificatesIsRefused(t *testing.T) {
	one := contentOf(t, securitytest.NewAuthority(t).TrustStore(securitytest.PEM))
	_, err := keyStore{Text: strings.Repeat(one, maxCertificates+1)}.asTrustStore()
	wantError(t, err, "more than 10000 certificates")
}

func FuzzStores(f *testing.F) {
	own := securitytest.NewAuthority(f).Issue("broker")
	paths, err := filepath.Glob("testdata/*.*")
	must(f, err)
	inClear := savedBytes(f)(pkcs12.Passwordless.Encode(own.Key, own.Certificate, nil, ""))
	for _, path := range append(paths, inClear, own.KeyStore(securitytest.PEM), own.KeyStore(securitytest.JKS)) {
		f.Add([]byte(contentOf(f, path)), "hunter2", true)
		f.Add([]byte(contentOf(f, path)), "", false) // which skips the checks of integrity
	}
	f.Fuzz(func(t *testing.T, content []byte, password string, withKeys bool) {
		r := storeReader{keyStore: keyStore{Password: password}, withKeys: withKeys, budget: pbe.Budget{Iterations: 30_000}}
		if r.parse(content) != nil {
			return
		}
		if slices.Contains(r.trusted, nil) {
			t.Error("a certificate is missing")
		}
		for _, entry := range r.keys {
			if certificateOf(entry.key, entry.chain[:1]) == nil {
				t.Error("a key has another's certificate")
			}
		}
	})
}
