package wire

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzLogReport(f *testing.F) {
	var sound kmsg.Tags
	(&LogReport{Committed: 9, Replaced: true, Epochs: []EpochStart{{1, 0}, {4, 7}}}).AddTo(&sound)
	if report, found := LogReportIn(&sound); !found || report.Committed != 9 || report.Epochs[1].Offset != 7 {
		f.Fatalf("read back %+v, %t", report, found)
	}
	sound.Each(func(_ uint32, field []byte) {
		f.Add(field)
		f.Add(field[:len(field)-1])
	})
	f.Fuzz(func(t *testing.T, field []byte) {
		var given, written kmsg.Tags
		given.Set(logReportTag, field)
		report, _ := LogReportIn(&given)
		report.AddTo(&written)
		if again, found := LogReportIn(&written); !found || !cmp.Equal(report, again) {
			t.Fatalf("%+v became %+v, %t", report, again, found)
		}
	})
}
