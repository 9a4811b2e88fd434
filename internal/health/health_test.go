package health

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestAReportKeepsTheWorstAndCountsTheRest(t *testing.T) {
	const many = 100 * MaxFaults
	report := Collect(func(yield func(Fault) bool) {
		for i := range int32(many) {
			yield(Fault{Kind: Uncleanable, Partition: &kafka.Partition{Topic: "t", Index: many - 1 - i}})
		}
		yield(Fault{Kind: Stalled, Dir: "data"})
	})
	if diff := cmp.Diff(map[Kind]int{Stalled: 1, Uncleanable: many}, report.Counts); diff != "" {
		t.Error(diff)
	}
	if len(report.Faults) != MaxFaults || cap(report.Faults) > 4*MaxFaults || report.Unlisted() != many+1-MaxFaults {
		t.Fatalf("%d faults in room for %d, and %d unlisted", len(report.Faults), cap(report.Faults), report.Unlisted())
	}
	if first, last := report.Faults[0], report.Faults[MaxFaults-1]; first.Kind != Stalled || last.Index != MaxFaults-2 {
		t.Errorf("the list runs from %v to %v", first, last)
	}
}

func TestAnOversizedQuestionIsRefused(t *testing.T) {
	var tags kmsg.Tags
	Question{Topics: []string{strings.Repeat("t", maxQuestionBytes)}}.AddTo(&tags)
	if _, err := QuestionIn(&tags); err == nil {
		t.Error("it was accepted")
	}
}

func FuzzFields(f *testing.F) {
	f.Add([]byte(`{"topics":["a"],"scrub":{"beganNs":5}}`))
	f.Add([]byte(`{"counts":{"damaged":2},"faults":[{"kind":"damaged","topic":"a","offsets":{"first":1,"last":2}},null]}`))
	f.Add([]byte(`null`))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, field []byte) {
		var tags, again kmsg.Tags
		tags.Set(fieldTag, field)
		if question, err := QuestionIn(&tags); (question == nil) == (err == nil) {
			t.Errorf("the question is %v, with the error %v", question, err)
		}
		report, err := ReportIn(&tags)
		if err != nil {
			return
		}
		for _, fault := range report.Faults {
			if !strings.HasSuffix(fault.String(), fault.Cause) {
				t.Errorf("%q lacks its cause", fault)
			}
		}
		report.AddTo(&again)
		if reread, err := ReportIn(&again); err == nil && !cmp.Equal(report, reread) {
			t.Errorf("%+v came back as %+v", report, reread)
		}
	})
}
