package node

import (
	"bytes"
	"io"
	"math"
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// All that both ends allocate for a stranger's requests, with empty pools, is more than the broker can have held for them at any moment.
func TestTheCostliestStrangersPeakBelow512KiB(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	b := startBroker(t, loginSettings(t, "SASL_SSL", storeSettings(authority, securitytest.PEM)...)...)
	wantCode(t, setCredentials(t, b.handlers, scramCredential(t, "sam", "secret", security.SHA512)), nil)
	const bound, keptByTLS, filling = 512 << 10, 96 << 10, 16_000
	tags := func(size uint32) (tags kmsg.Tags) {
		for key := range size / 3 {
			tags.Set(key, nil)
		}
		return tags
	}
	greeting := func(size uint32) kmsg.Request {
		return &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1", UnknownTags: tags(size)}
	}
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-512"}
	login := func(message ...[]byte) kmsg.Request {
		return &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: bytes.Join(message, nil)}
	}
	var attributes []byte
	for i := range filling / 3 {
		attributes = append(attributes, ',', byte(128+i%128), byte(128+i/128))
	}
	hangUp, first := kmsg.NewPtrMetadataRequest(), []byte("n,,n=sam,r=nonce")
	for name, sent := range map[string][]byte{
		"tags in ApiVersions":    framed(greeting(2000), hangUp),
		"more tags than allowed": framed(greeting(filling), hangUp),
		"tags in a login":        framed(handshake, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: first, UnknownTags: tags(filling)}, hangUp),
		"a long nonce":           framed(handshake, login(first, bytes.Repeat([]byte("n"), filling)), hangUp),
		"SCRAM attributes":       framed(handshake, login(first, attributes), hangUp),
	} {
		// The broker's other work only adds, and so does a pool that drops a buffer, so the least of some tries is nearest.
		peak := uint64(math.MaxUint64)
		for try := 0; try < 20 && peak > bound; try++ {
			conn := b.dial(t).overTLS(authority.Client())
			ask[*kmsg.ApiVersionsResponse](t, conn, 0, kmsg.NewPtrApiVersionsRequest())
			runtime.GC()
			runtime.GC() // a pool takes two to empty
			peak = min(peak, keptByTLS+allocatedDuring(func() {
				_, _ = conn.Write(sent) // the broker may hang up at any point
				_, _ = io.Copy(io.Discard, conn)
			}))
		}
		t.Logf("%s: %d KiB", name, peak>>10)
		if peak > bound {
			t.Errorf("a stranger who sends %s costs %d KiB", name, peak>>10)
		}
	}
}
