package logcmd

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestShareStateIsDecoded(t *testing.T) {
	key := coordrecord.ShareStateKey{Group: "g"}
	snapshotKey, _ := key.Encode(coordrecord.ShareSnapshotKind)
	updateKey, _ := key.Encode(coordrecord.ShareUpdateKind)
	update, _ := coordrecord.ShareUpdate{Start: 4, Ranges: []coordrecord.ShareRange{{First: 5, Last: 6, State: 2, Deliveries: 1}}}.Encode()
	for want, record := range map[string]batch.Record{
		"share-snapshot null": {Key: snapshotKey},
		`share-update {"snapshotEpoch":0,"leaderEpoch":0,"startOffset":4,"deliveryComplete":null,` +
			`"ranges":[{"first":5,"last":6,"state":2,"deliveries":1}]}`: {Key: updateKey, Value: update},
	} {
		d, err := decodeRecord(record, coordrecord.ShareStateTopic)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %s", d.Kind, d.Value); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
