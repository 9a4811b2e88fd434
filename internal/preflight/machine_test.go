package preflight

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// records maps names to addresses, and addresses to names.
type records map[string]string

func (r records) LookupNetIP(_ context.Context, _, host string) (addresses []netip.Addr, err error) {
	for address := range strings.FieldsSeq(r[host]) {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	if addresses == nil {
		err = &net.DNSError{IsNotFound: true}
	}
	return addresses, err
}

func (r records) LookupAddr(_ context.Context, address string) ([]string, error) {
	return strings.Fields(r[address]), nil
}

func TestTheMachineIsNamedAsJavaNamesItButNeverLocalhost(t *testing.T) {
	for _, tc := range []struct {
		records     records
		name, doubt string
	}{
		{records{"k": "2001:db8::1 ::ffff:192.0.2.1", "192.0.2.1": "k.example. k", "k.example": "192.0.2.1"}, "k.example", ""},
		{records{"k": "2001:db8::1", "2001:db8::1": "k"}, "k", ""},
		{records{"k": "192.0.2.1"}, "192.0.2.1", ""},
		{records{"k": "192.0.2.1", "192.0.2.1": "other.example.", "other.example": "192.0.2.2"}, "192.0.2.1", ""},
		{records{"k": "127.0.0.1", "127.0.0.1": "localhost k", "localhost": "127.0.0.1"}, "k", "loopback"},
		{records{"k": "127.0.1.1"}, "k", "loopback"},
		{records{"k": "127.0.1.1", "127.0.1.1": "k.example k", "k.example": "127.0.1.1"}, "k.example", "loopback"},
		{records{}, "k", "does not resolve"},
	} {
		got := machineNamed(t.Context(), tc.records, "k")
		if got.Name != tc.name || !strings.Contains(got.Doubt, tc.doubt) || tc.doubt == "" && got.Doubt != "" {
			t.Errorf("%v: got %+v, want %s and a doubt with %q", tc.records, got, tc.name, tc.doubt)
		}
	}
}

// silentServer has the addresses in a hosts file, and never answers for their names.
type silentServer struct{ records }

func (silentServer) LookupAddr(ctx context.Context, _ string) ([]string, error) {
	<-ctx.Done()
	return nil, &net.DNSError{IsTimeout: true}
}

func TestASilentNameServerLeavesTheMachineItsHostName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		got := machineNamed(ctx, silentServer{records{"k": "192.0.2.1"}}, "k")
		if took := time.Since(began); got.Name != "k" || got.Doubt == "" || took > 10*time.Second {
			t.Errorf("got %+v after %v", got, took)
		}
	})
}
