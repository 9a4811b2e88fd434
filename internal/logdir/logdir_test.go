package logdir

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestCheckpoints(t *testing.T) {
	want := Offsets{{Topic: "b", Index: 10}: 7, {Topic: "b", Index: 2}: 0, {Topic: "a.b-c", Index: 0}: 5}
	const text = "0\n3\na.b-c 0 5\nb 2 0\nb 10 7\n"
	if got := string(want.Encode()); got != text {
		t.Errorf("encoded as %q", got)
	}
	if got, err := DecodeOffsets([]byte("\ufeff" + strings.ReplaceAll(text, "\n", " \r\n"))); err != nil || !maps.Equal(got, want) {
		t.Errorf("as saved by an editor: %v, %v", got, err)
	}
	for _, bad := range []string{"1\n0\n", "0\n", "0\n2\nt 0 1\n", "0\n1\nt 0\n", "0\n1\nt 0 -1\n", "0\n1\n../t 0 1\n", "\x00\x00"} {
		if _, err := DecodeOffsets([]byte(bad)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestDirNames(t *testing.T) {
	p := kafka.Partition{Topic: "a.b-1-delete", Index: 3}
	for _, role := range []Role{Current, Deleted, Future, Stray} {
		if got, gotRole, ok := ParseDirName(DirName(p, role)); got != p || gotRole != role || !ok {
			t.Errorf("%q came back as %v, %q, %v", role, got, gotRole, ok)
		}
	}
	if name := DirName(kafka.Partition{Topic: strings.Repeat("t", 249), Index: 99999}, Deleted); len(name) != MaxNameLength {
		t.Errorf("the longest name has %d characters", len(name))
	}
}

func TestMetadata(t *testing.T) {
	if got := string(EncodeMetadata(kafka.TopicID{0xff, 0xff})); got != "version: 0\ntopic_id: __8AAAAAAAAAAAAAAAAAAA" {
		t.Errorf("encoded as %q", got)
	}
	if _, err := DecodeMetadata(EncodeMetadata(kafka.TopicID{})); !errors.Is(err, ErrMalformed) {
		t.Errorf("a zero id gave %v", err)
	}
}

func FuzzDecodeOffsets(f *testing.F) {
	f.Add([]byte("0\n1\nt 0 5\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if offsets, err := DecodeOffsets(data); err == nil {
			if again, err := DecodeOffsets(offsets.Encode()); err != nil || !maps.Equal(again, offsets) {
				t.Fatalf("%v came back as %v, %v", offsets, again, err)
			}
		}
	})
}

func FuzzDecodeMetadata(f *testing.F) {
	f.Add(EncodeMetadata(kafka.TopicID{1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if id, err := DecodeMetadata(data); err == nil {
			if again, err := DecodeMetadata(EncodeMetadata(id)); err != nil || again != id {
				t.Fatalf("%x came back as %x, %v", id, again, err)
			}
		}
	})
}

func FuzzParseDirName(f *testing.F) {
	f.Add("t-0")
	f.Add("t-0.0123-future")
	f.Fuzz(func(t *testing.T, name string) {
		if p, role, ok := ParseDirName(name); ok && (!strings.HasPrefix(name, p.String()) || !strings.HasSuffix(name, string(role))) {
			t.Fatalf("%q parsed as %v, %q", name, p, role)
		}
	})
}
