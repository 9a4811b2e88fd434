package zookeeper

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/millrace-broker/millrace/internal/store"
)

const defaultPort = "2181"

// parseConnect splits "a:2181,b/kafka" into addresses and a chroot, which is
// empty if there is none.
func parseConnect(connect string) (servers []string, chroot string, err error) {
	list, path, _ := strings.Cut(strings.TrimSpace(connect), "/")
	if path = strings.TrimSuffix(path, "/"); path != "" {
		chroot = "/" + path
		if err := store.CheckPath(chroot); err != nil {
			return nil, "", fmt.Errorf("write it as host:port,host:port/chroot: %w", err)
		}
	}
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		server, ok := parseServer(entry)
		if !ok {
			return nil, "", fmt.Errorf("%q is not a host or a host:port", entry)
		}
		servers = append(servers, server)
	}
	if len(servers) == 0 {
		return nil, "", errors.New("it names no server")
	}
	return servers, chroot, nil
}

func parseServer(entry string) (address string, ok bool) {
	if !strings.Contains(entry, ":") || strings.HasSuffix(entry, "]") {
		entry += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(entry)
	if err != nil || host == "" || strings.ContainsFunc(host, unicode.IsSpace) {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, port), err == nil && number != 0
}
