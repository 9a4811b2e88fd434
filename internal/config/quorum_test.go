package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func loadInImage(t *testing.T, files map[string]string, environ ...string) *Broker {
	t.Helper()
	root := t.TempDir()
	for path, text := range files {
		if err := os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755); err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(root, path), text)
	}
	settings, _, err := Load(Sources{Environ: append(environ, "MILLRACE_IMAGE=true"), root: root})
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestANodeIsSetUpAsInApachesImage(t *testing.T) {
	const file = "\ufeffprocess.roles = broker \r\ncontroller.listener.names=controller\r\nbroker.session.timeout.ms=9000\r\n"
	settings := loadInImage(t, map[string]string{apacheFile: file, "/tmp/kafka-logs/meta.properties": ""},
		"KAFKA_NODE_ID=2", "KAFKA_PROCESS_ROLES=Controller, broker", "CLUSTER_ID=abc", "KAFKA_CONTROLLER_QUORUM_VOTERS= 1@A:9093 , 2@[::1]:9094",
		"KAFKA_LISTENERS=CONTROLLER://:9094,PLAINTEXT://:9092")
	own := Listener{Name: "CONTROLLER", Port: 9094, Protocol: "PLAINTEXT"}
	want := Quorum{
		Node: 2, Voters: []Voter{{1, "a:9093"}, {2, "[::1]:9094"}}, IsVoter: true, Listener: own, Advertised: own,
		BrokerListener: "PLAINTEXT", SessionTimeout: 9 * time.Second, Dir: "/tmp/kafka-logs", LogDirs: []string{"/tmp/kafka-logs"},
	}
	if got := settings.Quorum(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	isOwn := func(l Listener) bool { return l.Name == own.Name }
	if ClusterID.Of(settings) != "abc" || slices.ContainsFunc(slices.Concat(settings.Listeners(), settings.AdvertisedListeners()), isOwn) {
		t.Errorf("cluster %q, with %v for clients", ClusterID.Of(settings), settings.Listeners())
	}
}

func TestASecretThatCouldBeGuessedIsRefusedAndNotShown(t *testing.T) {
	for _, text := range []string{"", "hunter2", strings.Repeat("a", 32) + "\nhunter2", strings.Repeat("#", 40)} {
		path := filepath.Join(t.TempDir(), "secret")
		write(t, path, text)
		if _, err := (Quorum{SecretFile: path}).ReadSecrets(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzVoters(f *testing.F) {
	f.Add("1@a:9093, 2@[::1]:1,3@CONTROLLER://b:65535")
	f.Fuzz(func(t *testing.T, text string) {
		voters, err := voterList("", parseVoter).parse(text)
		if err != nil {
			return
		}
		for _, v := range voters {
			if again, err := parseVoterAddress(v.Address); err != nil || again.Address != v.Address || v.ID < 0 {
				t.Errorf("%+v comes back as %+v, %v", v, again, err)
			}
		}
	})
}
