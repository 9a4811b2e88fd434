package quorum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
)

func TestAGreetingIsAnApiVersionsRequest(t *testing.T) {
	var sent bytes.Buffer
	if err := greet(&sent, ForCall); err != nil {
		t.Fatal(err)
	}
	id := int32(binary.BigEndian.Uint32([]byte(correlationID)))
	want := kmsg.NewRequestFormatter(kmsg.FormatterClientID("millrace-quorum/1 call")).AppendRequest(nil, &kmsg.ApiVersionsRequest{}, id)
	if !bytes.Equal(sent.Bytes(), want) {
		t.Errorf("sent %q, want %q", &sent, want)
	}
	if purpose, err := ReadGreeting(&sent); purpose != ForCall || err != nil {
		t.Errorf("read %q, %v", purpose, err)
	}
}

func TestKafkasProtocolIsNamedAtEitherEnd(t *testing.T) {
	request := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{Version: 3}, 1)
	if _, err := ReadGreeting(bytes.NewReader(request)); !errors.Is(err, ErrKafka) {
		t.Errorf("a request: %v", err)
	}
	var reply bytes.Buffer
	if err := writeFrame(&reply, new(kmsg.ApiVersionsResponse).AppendTo([]byte(correlationID))); err != nil {
		t.Fatal(err)
	}
	if _, err := Receive[Welcome](&reply); !errors.Is(err, ErrKafka) {
		t.Errorf("a reply: %v", err)
	}
}

func TestTheLargestReportFitsAFrame(t *testing.T) {
	sent := Report{State: Leader, Seed: &Rank{1, 2}}
	for node := range int32(2 * config.MaxVoters) {
		sent.Members = append(sent.Members, Member{Node: node, Address: string(bytes.Repeat([]byte("a"), 260))})
		sent.Roster = append(sent.Roster, node)
	}
	var wire bytes.Buffer
	err := Send(&wire, sent)
	if got, readErr := Receive[Report](&wire); err != nil || readErr != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v, %v", got, err, readErr)
	}
}

// FuzzFrames also has each report judged, as a node does with whatever a voter says.
func FuzzFrames(f *testing.F) {
	var greeting, report bytes.Buffer
	if err := errors.Join(greet(&greeting, ForStore), Send(&report, Report{State: Leader, Members: []Member{{1, "a:1", true}}, Roster: []int32{2}})); err != nil {
		f.Fatal(err)
	}
	f.Add(greeting.Bytes())
	f.Add(report.Bytes())
	f.Add([]byte("\x7f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ReadGreeting(bytes.NewReader(data))
		report, err := Receive[Report](bytes.NewReader(data))
		if err != nil {
			return
		}
		survey := Survey{{Address: "a:1", Report: report}}
		if seen := survey.Status(nil).Health(); seen.Voting+len(seen.Trouble) != seen.Voters || len(survey.memberAddresses()) > 2*config.MaxVoters {
			t.Errorf("%+v gives %+v", report, seen)
		}
	})
}
