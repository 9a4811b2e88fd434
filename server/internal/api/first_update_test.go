package api

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestRequestsWaitUnchargedForTheControllersFirstUpdate(t *testing.T) {
	const soon = firstUpdateWait / 4
	for name, test := range map[string]struct {
		rule              rule
		updateAfter, want time.Duration
	}{
		"a client":                   {inHandler, soon, soon},
		"a client and no controller": {inHandler, time.Hour, firstUpdateWait},
		"a handshake":                {anyone, soon, 0},
		"the controller":             {brokersOnly, soon, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &Server{Broker: Broker{Metadata: metadata.NewCache()}}
				defer time.AfterFunc(test.updateAfter, func() {
					s.Metadata.Update(&kmsg.UpdateMetadataRequest{Version: 8, LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 1}}})
				}).Stop()
				began := time.Now()
				answer := always(func(_ *Server, c *call, _ *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
					if waited := time.Since(began); waited != test.want {
						t.Errorf("reached its handler after %v, want %v", waited, test.want)
					}
					if charged := time.Since(c.stopwatch.began); charged != 0 {
						t.Errorf("%v of waiting counts towards the request quota", charged)
					}
					return kmsg.NewPtrListGroupsResponse()
				})
				c := &call{Header: wire.Header{Key: kmsg.ListGroups}, ctx: t.Context(), rule: test.rule, stopwatch: stopwatch{began: began}}
				if _, err := answer(s, c, nil); err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}
