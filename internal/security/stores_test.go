package security

import (
	"encoding/pem"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"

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
	got, err := store.identity()
	if err != nil || !got[0].Leaf.Equal(want.Certificate) || !want.Key.Equal(got[0].PrivateKey) {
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
		_, err = keyStore{Text: encrypted, KeyPassword: password}.identity()
		wantError(t, err, "ssl.key.password")
	}
}

func TestAKeyEncryptedForOldJavaIsRead(t *testing.T) {
	const path = "testdata/triple-des.pem"
	_, err := keyStore{Location: path, KeyPassword: "hunter2"}.identity() // which matches the key with its certificate
	must(t, err)
	_, err = keyStore{Location: path, KeyPassword: "hunter2!"}.identity()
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
		string(jceksMagic):                       "JCEKS",
		"hunter2":                                "not PEM, PKCS#12 or JKS",
		trusted:                                  "no RSA, ECDSA or Ed25519 private key",
		key + trusted:                            "no certificate for its private key",
		text + trusted[:200]:                     "PEM block 3: it has no END line",
	} {
		_, err := keyStore{Setting: "ssl.keystore", Location: securitytest.WriteFile(t, content), Password: "hunter2"}.identity()
		wantError(t, err, want)
	}
}

func TestAJKSTrustStoreNeedsNoPassword(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	pool, err := keyStore{Location: authority.TrustStore(securitytest.JKS)}.authorities()
	if err != nil || !pool.Equal(authority.Client().RootCAs) {
		t.Errorf("the store gives other authorities, or %v", err)
	}
}

func FuzzStores(f *testing.F) {
	own := securitytest.NewAuthority(f).Issue("broker")
	f.Add(contentOf(f, own.KeyStore(securitytest.PEM)))
	f.Add(contentOf(f, own.KeyStore(securitytest.JKS)))
	f.Fuzz(func(t *testing.T, content string) {
		pemHeld, pemErr := keyStore{}.readPEM(content, true)
		jksHeld, jksErr := keyStore{}.readJKS([]byte(content), false)
		if pemErr == nil && slices.Contains(pemHeld.trusted, nil) || jksErr == nil && slices.Contains(jksHeld.trusted, nil) {
			t.Error("a certificate is missing")
		}
	})
}

func FuzzTripleDESKey(f *testing.F) {
	f.Add([]byte("salt"), make([]byte, 16), int8(2))
	f.Fuzz(func(t *testing.T, salt, data []byte, iterations int8) {
		key := tripleDESKey{Data: data}
		key.Scheme.Parameters.Salt, key.Scheme.Parameters.Iterations = salt, int(iterations)
		if _, err := key.decrypt("hunter2"); err == nil {
			t.Error("noise decrypts to a key")
		}
	})
}
