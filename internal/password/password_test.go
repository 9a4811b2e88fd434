package password

import (
	"errors"
	"os"
	"strings"
	"testing"
)

const secret, plain = "pepper", "grüß 🔑"

// kafkas returns plain as Kafka 3.9 encrypted it with secret: by default, and with SHA-1 and GCM.
func kafkas(tb testing.TB) []string {
	tb.Helper()
	text, err := os.ReadFile("testdata/encrypted-by-kafka.txt")
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Fields(string(text))
}

func wantOpens(t *testing.T, stored, want string) {
	t.Helper()
	if got, err := Decrypt(secret, stored); got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if got, err := Decrypt("salt", stored); !errors.Is(err, errWrongSecret) {
		t.Errorf("another secret gave %q, %v", got, err)
	}
}

func TestKafkasPasswordsOpen(t *testing.T) {
	for _, stored := range kafkas(t) {
		wantOpens(t, stored, plain)
	}
}

func TestEverySchemeOpensAgain(t *testing.T) {
	for _, scheme := range []Scheme{{"", cbc, 128, 2}, {"PBKDF2WithHmacSHA256", cbc, 192, 2}, {"PBKDF2WithHmacSHA384", gcm, 256, 2}} {
		for _, password := range []string{"", plain, "a whole block: .", "a:b,c\n"} {
			stored, err := scheme.Encrypt(secret, password)
			if err != nil {
				t.Fatal(err)
			}
			wantOpens(t, stored, password)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for _, c := range []struct{ from, to, says string }{
		{"salt:", "salz:", "not in the form"},
		{"keyLength:128", "keyLength:64", "no key length of 64"},
		{"iterations:1024", "iterations:2000000000", "count of iterations"},
		{"AES/CBC", "DES/CBC", "its cipher"},
		{"SHA512", "MD5", "its key factory"},
		{"passwordLength:7", "passwordLength:6", "damaged"},
	} {
		if _, err := Decrypt(secret, strings.Replace(kafkas(t)[0], c.from, c.to, 1)); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("with %s: got %v, want %q", c.to, err, c.says)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	for _, stored := range kafkas(f) {
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		password, err := Decrypt(secret, stored)
		if err != nil {
			return
		}
		e, _ := parseEnvelope(stored)
		wantOpens(t, e.String(), password)
	})
}
