package harness

import (
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ZooKeeper is an ensemble of real ZooKeeper servers, or a single one. It
// grants session time-outs from 1 to 60 seconds.
type ZooKeeper struct {
	Servers []*ZooKeeperServer
}

// ZooKeeperServer keeps its address and data across restarts.
type ZooKeeperServer struct {
	*Process
	addr    string
	dir     string
	command []string
}

// StartZooKeeper returns a single server that is ready.
func StartZooKeeper(tb testing.TB) *ZooKeeper {
	tb.Helper()
	return StartEnsemble(tb, 1)
}

// StartEnsemble returns size servers that have elected a leader. javaFlags set
// what ZooKeeper reads only from system properties.
func StartEnsemble(tb testing.TB, size int, javaFlags ...string) *ZooKeeper {
	tb.Helper()
	return startEnsemble(tb, size, nil, javaFlags...)
}

func startEnsemble(tb testing.TB, size int, further Settings, javaFlags ...string) *ZooKeeper {
	tb.Helper()
	class := "org.apache.zookeeper.server.ZooKeeperServerMain"
	shared := Settings{
		"clientPortAddress":  "127.0.0.1",
		"admin.enableServer": "false",
		"tickTime":           "500",
		"initLimit":          "40",
		"syncLimit":          "20",
		"maxSessionTimeout":  "60000",
		"maxClientCnxns":     "0",
		"preAllocSize":       "1024",
		"forceSync":          "no", // the page cache survives kill -9
	}
	maps.Copy(shared, further)
	if size > 1 {
		class = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
		for i := range size {
			shared[fmt.Sprint("server.", i+1)] = FreeAddr(tb) + ":" + portOf(FreeAddr(tb))
		}
	}
	zk := new(ZooKeeper)
	for i := range size {
		dir, addr := tb.TempDir(), FreeAddr(tb)
		settings := Settings{"dataDir": dir, "clientPort": portOf(addr)}
		maps.Copy(settings, shared)
		config := filepath.Join(dir, "zoo.cfg")
		writeFile(tb, config, settings.String())
		writeFile(tb, filepath.Join(dir, "myid"), strconv.Itoa(i+1))
		zk.Servers = append(zk.Servers, &ZooKeeperServer{
			Process: newProcess(tb, "ZooKeeper at "+addr, dir),
			addr:    addr,
			dir:     dir,
			command: slices.Insert(java(tb, "WARN", class, config), 1, javaFlags...),
		})
	}
	zk.Start()
	return zk
}

// Connect returns the value for zookeeper.connect, without a chroot.
func (zk *ZooKeeper) Connect() string {
	addrs := make([]string, len(zk.Servers))
	for i, s := range zk.Servers {
		addrs[i] = s.addr
	}
	return strings.Join(addrs, ",")
}

// Start starts the servers that are not running, and waits until all serve.
func (zk *ZooKeeper) Start() {
	for _, s := range zk.Servers {
		if !s.Running() {
			s.launch(s.command)
		}
	}
	for _, s := range zk.Servers {
		s.await("to serve", s.serving)
	}
}

// Kill ends every server with kill -9.
func (zk *ZooKeeper) Kill() {
	for _, s := range zk.Servers {
		s.Kill()
	}
}

// Addr returns the address for clients.
func (s *ZooKeeperServer) Addr() string { return s.addr }

// DataDir returns the directory of its snapshots and transaction logs.
func (s *ZooKeeperServer) DataDir() string { return filepath.Join(s.dir, "version-2") }

func (s *ZooKeeperServer) serving() error {
	const timeout = time.Second // a server that is starting may never answer
	conn, err := net.DialTimeout("tcp", s.addr, timeout)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err == nil && !strings.Contains(string(answer), "Mode:") {
		err = fmt.Errorf("it answers %q", answer)
	}
	return err
}
