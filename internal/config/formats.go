package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Kinds whose text has a structure of its own.
var (
	directories       = textual("a comma-separated list of different directories", parseDirectories)
	connectionLimits  = textual("a comma-separated list of host:count", parseConnectionLimits)
	zookeeperEnsemble = textual("a comma-separated list of host:port, then an optional /chroot", parseEnsemble)
	kafkaVersion      = textual("a Kafka version up to 3.9, such as 3.9 or 3.9-IV0", parseKafkaVersion)
	protocolVersion   = textual("a Kafka version from 2.8 to 3.9, such as 3.9 or 3.9-IV0", parseKafkaVersion)

	throttledReplicas = kind[[]string]{
		wireType: typeList,
		accepts:  says("a comma-separated list of partition:broker, or *"),
		parse:    parseThrottledReplicas,
	}
)

func parseDirectories(text string) ([]string, error) {
	dirs := splitList(text)
	if len(dirs) == 0 {
		return nil, errNotAccepted
	}
	seen := make(map[string]bool, len(dirs))
	for i, dir := range dirs {
		// Taken literally, these would start the broker on a new, empty directory beside the one with its data.
		if dir[0] == '"' || dir[0] == '\'' || strings.Contains(dir, " #") {
			return nil, errNotAccepted
		}
		clean, err := filepath.Abs(dir)
		if err != nil { // there is no working directory
			clean = filepath.Clean(dir)
		}
		if seen[clean] {
			return nil, fmt.Errorf("entry %d repeats an earlier one", i+1)
		}
		seen[clean] = true
	}
	return dirs, nil
}

func parseConnectionLimits(text string) (map[string]int, error) {
	limits := make(map[string]int)
	for i, item := range splitList(text) {
		host, count, _ := cutHost(item)
		n, err := strconv.ParseUint(count, 10, 31)
		if err != nil || host == "" || !isHost(host) {
			return nil, fmt.Errorf("entry %d is not host:count", i+1)
		}
		limits[host] = int(n)
	}
	return limits, nil
}

// parseEnsemble returns a ZooKeeper connection string without stray spaces. All after the first slash is the chroot.
func parseEnsemble(text string) (string, error) {
	hosts, chroot, _ := strings.Cut(text, "/")
	if strings.HasPrefix(chroot, "/") {
		return "", errors.New("it takes no scheme")
	}
	servers, err := parseEach(hosts, func(server string) (string, error) {
		host, port, hasPort := cutHost(server)
		if n, err := strconv.ParseUint(port, 10, 16); host == "" || !isHost(host) || hasPort && (err != nil || n == 0) {
			return "", errors.New("is not host:port")
		}
		return server, nil
	})
	if err != nil {
		return "", err
	}
	if len(servers) == 0 {
		return "", errNotAccepted
	}
	chroot = strings.TrimRight(chroot, "/")
	if chroot != "" {
		chroot = "/" + chroot
	}
	return strings.Join(servers, ",") + chroot, nil
}

// cutHost splits host:rest at the last colon outside brackets, and takes the brackets off an IPv6 host.
func cutHost(text string) (host, rest string, found bool) {
	host = text
	if i := strings.LastIndexByte(text, ':'); i > strings.LastIndexByte(text, ']') {
		host, rest, found = strings.TrimSpace(text[:i]), strings.TrimSpace(text[i+1:]), true
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	return host, rest, found
}

func isHost(text string) bool { return consistsOf(text, letters+digits+"-._:%") }

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func consistsOf(text, allowed string) bool { return strings.Trim(text, allowed) == "" }

func isNumber(text string) bool { return text != "" && consistsOf(text, digits) }

// kafkaReleases are the versions that Kafka 3.9 knows, without their patch numbers.
var kafkaReleases = []string{
	"0.8.0", "0.8.1", "0.8.2", "0.9.0", "0.10.0", "0.10.1", "0.10.2", "0.11.0", "1.0", "1.1",
	"2.0", "2.1", "2.2", "2.3", "2.4", "2.5", "2.6", "2.7", "2.8",
	"3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "3.7", "3.8", "3.9",
}

func parseKafkaVersion(text string) (string, error) {
	version := strings.ToUpper(text)
	number, step, hasStep := strings.Cut(version, "-IV")
	known := slices.ContainsFunc(kafkaReleases, func(release string) bool {
		patch, hasPatch := strings.CutPrefix(number, release+".")
		return number == release || hasPatch && isNumber(patch)
	})
	if !known || hasStep && !isNumber(step) {
		return "", errNotAccepted
	}
	return version, nil
}

func parseThrottledReplicas(text string) ([]string, error) {
	if text == "*" {
		return []string{text}, nil
	}
	return parseEach(text, func(item string) (string, error) {
		if partition, broker, _ := strings.Cut(item, ":"); !isNumber(partition) || !isNumber(broker) {
			return "", errors.New("is not partition:broker")
		}
		return item, nil
	})
}
