// Package kerberostest runs MIT's KDC for tests, on loopback and with all its files in a temporary directory.
package kerberostest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Realm is that of every [KDC], and the default one in its krb5.conf.
const Realm = "MILLRACE.TEST"

// Nothing is looked up in the DNS, so a service's host is the one that the client dials, as it is written.
const clientConfig = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  %[1]s = {
    kdc = %[2]s
  }
`

const serverConfig = `[kdcdefaults]
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
[realms]
  %[1]s = {
    database_name = %[3]s/principal
    key_stash_file = %[3]s/stash
    default_principal_flags = +preauth
    supported_enctypes = aes256-cts:normal aes128-cts:normal
  }
[logging]
  kdc = FILE:%[3]s/kdc.log
`

// KDC is the key distribution center of [Realm]. It is not safe for concurrent use.
type KDC struct {
	// Config is the path of a krb5.conf that leads to this KDC.
	Config string
	// Addr is where it listens, for TCP and UDP.
	Addr string

	t       testing.TB
	dir     string
	stop    func()
	keytabs int
}

// Start creates the realm and starts its KDC, which stops with the test.
func Start(tb testing.TB) *KDC {
	tb.Helper()
	k := &KDC{t: tb, dir: tb.TempDir(), stop: func() {}}
	probe, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	k.check(err)
	k.Addr, k.Config = probe.Addr().String(), filepath.Join(k.dir, "krb5.conf")
	k.check(os.WriteFile(k.Config, fmt.Appendf(nil, clientConfig, Realm, k.Addr), 0o600))
	k.check(os.WriteFile(filepath.Join(k.dir, "kdc.conf"), fmt.Appendf(nil, serverConfig, Realm, k.Addr, k.dir), 0o600))
	k.run("kdb5_util", "create", "-s", "-r", Realm, "-P", "master")
	k.check(probe.Close())
	tb.Cleanup(k.Stop)
	k.Restart()
	return k
}

// Stop ends the KDC's process.
func (k *KDC) Stop() { k.stop() }

// Restart starts the KDC anew, on the same port and with the same principals.
func (k *KDC) Restart() {
	k.t.Helper()
	k.stop()
	ctx, cancel := context.WithCancel(k.t.Context())
	exited := make(chan struct{})
	server := k.command(ctx, "krb5kdc", "-n")
	k.check(server.Start())
	go func() {
		_ = server.Wait() // it is killed
		close(exited)
	}()
	k.stop = func() {
		cancel()
		<-exited
	}
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.Addr); err == nil {
			k.check(conn.Close())
			return
		}
		select {
		case <-exited:
			k.t.Fatalf("the KDC has exited:\n%s", k.Log())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Log returns what the KDC has logged: a line for each request, among others.
func (k *KDC) Log() string {
	text, _ := os.ReadFile(filepath.Join(k.dir, "kdc.log")) // there is none before the first start
	return string(text)
}

// Keytab returns the path of a new keytab with the present keys of principals such as "alice" and "kafka/localhost".
// It creates those that do not exist.
func (k *KDC) Keytab(principals ...string) string {
	k.t.Helper()
	k.keytabs++
	path := filepath.Join(k.dir, fmt.Sprintf("%d.keytab", k.keytabs))
	existing := "\n" + k.Admin("listprincs")
	for _, principal := range principals {
		if !strings.Contains(existing, "\n"+principal+"@") {
			k.Admin("addprinc", "-randkey", principal)
		}
		k.Admin("ktadd", "-k", path, "-norandkey", principal)
	}
	return path
}

// Admin runs a command of kadmin, and returns its output.
func (k *KDC) Admin(args ...string) string {
	k.t.Helper()
	return k.run("kadmin.local", append([]string{"-p", "admin"}, args...)...)
}

// Module returns the JAAS module that logs in as a principal of [Realm] with a keytab.
func Module(principal, keytab string) string {
	const format = `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab="%s" principal="%s@%s";`
	return fmt.Sprintf(format, keytab, principal, Realm)
}

func (k *KDC) run(tool string, args ...string) string {
	k.t.Helper()
	output, err := k.command(k.t.Context(), tool, args...).CombinedOutput()
	if err != nil {
		k.t.Fatalf("%s %q: %v\n%s", tool, args, err, output)
	}
	return string(output)
}

func (k *KDC) command(ctx context.Context, tool string, args ...string) *exec.Cmd {
	k.t.Helper()
	path, err := exec.LookPath(tool)
	if err != nil { // only root has that directory on its PATH
		path, err = exec.LookPath("/usr/sbin/" + tool)
	}
	if err != nil {
		k.t.Fatalf("this test needs %s: install krb5-kdc and krb5-admin-server", tool)
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.Config, "KRB5_KDC_PROFILE="+filepath.Join(k.dir, "kdc.conf"))
	return cmd
}

func (k *KDC) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}
