package logdir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
)

func TestTheLatestSoundMarkOfTheBrokerCounts(t *testing.T) {
	want := Mark{Cluster: "a b", Broker: 1, Generation: 7, Count: 5, SettingsCount: 2}
	damaged := want.Encode()
	damaged[len(`millrace-mark/1 "a b" 1 7 `)] = '9'
	var dirs []string
	for _, data := range [][]byte{
		Mark{Cluster: "a b", Broker: 1, Count: 4}.Encode(), want.Encode(), damaged,
		Mark{Cluster: "other", Broker: 1, Count: 8}.Encode(), Mark{Cluster: "a b", Broker: 2, Count: 8}.Encode(),
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, MarkFile), data, 0o600); err != nil {
			t.Fatal(err)
		}
		dirs = append(dirs, dir)
	}
	if got, passedOver := ReadMark(vfs.OS{}, append(dirs, t.TempDir()), "a b", 1); got != want || passedOver == nil {
		t.Errorf("got %+v, and passed over %v", got, passedOver)
	}
}

func FuzzDecodeMark(f *testing.F) {
	f.Add(Mark{Cluster: "c", Broker: 1, Count: 1}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if mark, err := DecodeMark(data); err == nil && string(mark.Encode()) != string(data) {
			t.Errorf("%q reads as %+v", data, mark)
		}
	})
}
