package metaprops

import (
	"errors"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
)

func TestFilesAsKafkaAndPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]File{
		"#\n#Fri Oct 25 00:33:01 UTC 2024\nbroker.id=1\nversion=0\ncluster.id=abc\n": {BrokerID: 1, ClusterID: "abc"},
		"\ufeffbroker.id = 2 \r\ncluster.id=abc\r\ndirectory.id=xyz":                 {2, "abc", "xyz", false},
		"broker.id=3": {BrokerID: 3},
		"":            {BrokerID: NoBroker},
	} {
		if got, err := parse([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"version=7", "broker.id=one", "broker.id=-5", "broker.id=4294967296", "cluster.id=a\\nb"} {
		if got, err := parse([]byte(text)); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
	}
	if _, err := parse([]byte("version=1\nnode.id=1")); !errors.Is(err, ErrKRaft) {
		t.Errorf("a KRaft directory gave %v", err)
	}
}

func TestWriteThenRead(t *testing.T) {
	dir, want := t.TempDir(), File{7, "cluster", "directory", true}
	if _, found, err := Read(vfs.OS{}, dir); found || err != nil {
		t.Fatalf("an empty directory gave %v, %v", found, err)
	}
	if err := Write(vfs.OS{}, dir, want); err != nil {
		t.Fatal(err)
	}
	if got, found, err := Read(vfs.OS{}, dir); got != want || !found || err != nil {
		t.Errorf("got %+v, %v, %v", got, found, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("version=0\nbroker.id=1\ncluster.id=abc\ndirectory.id=xyz\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := parse(data)
		if err != nil {
			return
		}
		if again, err := parse(file.encode()); err != nil || again != file {
			t.Errorf("%+v came back as %+v, %v", file, again, err)
		}
	})
}
