package preflight

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Machine is the host that is advertised where the settings give none.
type Machine struct {
	Name string
	// Doubt says why other machines may not reach this one by that name, and what to do. It is empty if nothing is known.
	Doubt string
}

type resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupAddr(ctx context.Context, address string) ([]string, error)
}

// ThisMachine returns the canonical name of this machine, which is what Kafka advertises.
func ThisMachine(ctx context.Context) (Machine, error) {
	host, err := os.Hostname()
	if err != nil {
		return Machine{}, fmt.Errorf("this machine's name is unknown, so give one in advertised.listeners: %w", err)
	}
	return machineNamed(ctx, net.DefaultResolver, host), nil
}

func machineNamed(ctx context.Context, r resolver, host string) Machine {
	const advice = "; give a host in advertised.listeners"
	ip, err := firstAddress(ctx, r, host)
	if err != nil {
		return Machine{host, "this machine's name, " + host + ", is advertised but does not resolve" + advice}
	}
	m := Machine{Name: canonicalName(ctx, r, ip)}
	if ip.IsLoopback() {
		m.Doubt = fmt.Sprintf("this machine is advertised as %s, which here is the loopback address %s, so others may not reach it%s",
			m.Name, ip, advice)
	}
	return m
}

// canonicalName returns the first name of an address if that leads back to it, and else the address.
func canonicalName(ctx context.Context, r resolver, ip netip.Addr) string {
	names, _ := r.LookupAddr(ctx, ip.String()) // without a name the address will do
	if len(names) == 0 {
		return ip.String()
	}
	name := strings.TrimSuffix(names[0], ".") // with the dot, libc would not find it in /etc/hosts
	addresses, _ := r.LookupNetIP(ctx, "ip", name)
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == ip }) {
		return ip.String()
	}
	return name
}

// firstAddress prefers IPv4, as Java does.
func firstAddress(ctx context.Context, r resolver, host string) (netip.Addr, error) {
	addresses, err := r.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	first := slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Unmap().Is4() })
	return addresses[max(first, 0)].Unmap(), nil
}
