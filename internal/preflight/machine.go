package preflight

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
)

// lookupTimeout bounds the search for the machine's name. It outlasts the resolver's usual five seconds for a lost packet.
const lookupTimeout = 6 * time.Second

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
// Where that cannot be found or would be localhost, it returns the host name.
func ThisMachine(ctx context.Context) (Machine, error) {
	host, err := os.Hostname()
	if err != nil {
		return Machine{}, fmt.Errorf("this machine's name is unknown, so give one in advertised.listeners: %w", err)
	}
	return machineNamed(ctx, net.DefaultResolver, host), nil
}

func machineNamed(ctx context.Context, r resolver, host string) Machine {
	const advice = "; give a host in advertised.listeners"
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ip, err := firstAddress(ctx, r, host)
	if err != nil {
		return Machine{host, "this machine's name, " + host + ", is advertised but does not resolve" + advice}
	}
	name, err := canonicalName(ctx, r, ip)
	switch {
	case ip.IsLoopback():
		// Kafka would say localhost, which sends others to themselves. They may know the host name by another address.
		if !strings.HasPrefix(name, host+".") {
			name = host
		}
		return Machine{name, fmt.Sprintf(
			"this machine is advertised as %s, which here is the loopback address %s, so others may not reach it%s", name, ip, advice)}
	case err != nil:
		return Machine{host, fmt.Sprintf("this machine is advertised as %s, as its full name is unknown (%v)%s", host, err, advice)}
	default:
		return Machine{Name: name}
	}
}

// canonicalName returns the first name of an address if that leads back to it, and else the address.
// It fails only if the resolver does.
func canonicalName(ctx context.Context, r resolver, ip netip.Addr) (string, error) {
	names, err := r.LookupAddr(ctx, ip.String())
	if len(names) == 0 {
		return ip.String(), unlessNotFound(err)
	}
	name := strings.TrimSuffix(names[0], ".") // with the dot, libc would not find it in /etc/hosts
	addresses, err := r.LookupNetIP(ctx, "ip", name)
	if !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == ip }) {
		return ip.String(), unlessNotFound(err)
	}
	return name, nil
}

func unlessNotFound(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil
	}
	return err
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
