package security

import (
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

const sampleJAAS = `// Brokers
KafkaServer {
  org.apache.kafka.common.security.scram.ScramLoginModule required;
  /* several
     modules */
  org.apache.kafka.common.security.plain.PlainLoginModule REQUIRED
    username=admin password = "sé;cr}et" // the rest is ignored
    user_admin="sé;cr}et" user_o.neil='a"b\\c\101';
};
external.KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_guest="guest"; };
Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="kafka" password="zoo"; };
`

func settings(tb testing.TB, overrides ...string) []config.ListenerSecurity {
	tb.Helper()
	cfg, _, err := config.Load(config.Sources{Overrides: overrides})
	must(tb, err)
	return cfg.Security()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err error, want string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		tb.Errorf("got %v, want an error with %q and without the password", err, want)
	}
}

// asSaved returns text as various editors and shells leave it in a file.
func asSaved(text string) map[string]string {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	return map[string]string{
		"clean": text, "BOM": "\ufeff" + text, "UTF-16": string(wide), "no last line break": strings.TrimSpace(text),
		"CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
		"stray blanks": strings.ReplaceAll(text, "\n", " \t\n\n\u00a0 "), "Ctrl-Z": text + "\x1a",
	}
}

func TestAJAASFileIsReadHoweverItIsSaved(t *testing.T) {
	for form, text := range asSaved(sampleJAAS) {
		path := securitytest.WriteFile(t, text)
		for listener, want := range map[string][]loginModule{
			"INTERNAL": {{scramModule, map[string]string{}}, {plainModule, map[string]string{
				"username": "admin", "password": "sé;cr}et", "user_admin": "sé;cr}et", "user_o.neil": `a"b\cA`,
			}}},
			"EXTERNAL": {{plainModule, map[string]string{"user_guest": "guest"}}},
		} {
			got, err := loadModules(config.JAAS{File: path}, listener, plainMechanism)
			if diff := cmp.Diff(want, got, cmp.AllowUnexported(loginModule{})); err != nil || diff != "" {
				t.Errorf("%s, %s: %v\n%s", form, listener, err, diff)
			}
		}
		login, err := ZooKeeperLogin(config.ZooKeeper{JAASFile: path, JAASSection: config.ZookeeperSASLClientConfig.Default()})
		if digest, ok := login.(*DigestLogin); err != nil || !ok || *digest != (DigestLogin{"kafka", "zoo"}) {
			t.Errorf("%s: the login to ZooKeeper is %v, %v", form, login, err)
		}
	}
}

func TestAFaultyJAASFileIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"KafkaServer {\n" + plainModule + " required\npassword=\"hunter2;\n};":    "line 3: a quotation mark is not closed",
		"KafkaServer {\n" + plainModule + " required password=hunter2\n};":        "line 3: expected an option or a semicolon",
		"KafkaServer { " + plainModule + " required password=“hunter2”; };":       "curly",
		"KafkaServer { " + plainModule + " password=hunter2; };":                  "expected required",
		"KafkaServer { " + plainModule + ` required password="${hunter2}"; };`:    "system property",
		"KafkaServer { com.ibm.security.auth.module.Krb5LoginModule required; };": "a login module that Millrace lacks",
		"KafkaServer { com.example.Ldap required; };":                             "com.example.Ldap",
		"KafkaServer {}; KafkaServer {};":                                         "used twice",
		"/* KafkaServer":                                                          "comment is not closed",
	} {
		_, err := loadModules(config.JAAS{File: securitytest.WriteFile(t, text)}, "ANY", plainMechanism)
		wantError(t, err, want)
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(sampleJAAS)
	f.Add(`class required key="\1\\" other='x';`)
	f.Fuzz(func(t *testing.T, text string) {
		sections, fileErr := parseJAASFile(text)
		modules, err := parseJAASModules(text)
		if fileErr == nil && err == nil && len(sections) > 0 && len(modules) > 0 && !strings.ContainsAny(text, "\r\ufeff") {
			t.Errorf("%q is both a file and a list of modules", text)
		}
	})
}
