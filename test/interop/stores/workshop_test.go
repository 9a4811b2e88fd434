//go:build integration

package stores

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const password = "store-secret"

// Extensions, as OpenSSL's configuration gives them.
const (
	isCA     = "basicConstraints=critical,CA:TRUE\n"
	hasNames = "subjectAltName=DNS:" + host + "\n"
)

// workshop makes keys and certificates with openssl, and stores with openssl, keytool or one JVM.
type workshop struct {
	t     *testing.T
	dir   string
	files int
	jvm   *harness.Dialogue

	root, leaf      certificate // the usual ones
	leafKey, rsaKey string
}

// certificate is the paths of a certificate and its key.
type certificate struct{ path, key string }

// request describes a certificate. Without extensions it has version 1, and without an issuer it signs itself.
type request struct {
	subject, extensions string
	key                 string
	issuer              certificate
	flags               string // for openssl x509
}

func newWorkshop(t *testing.T) *workshop {
	t.Helper()
	w := &workshop{t: t, dir: t.TempDir()}
	w.jvm = harness.StartDialogue(t, harness.Release3.WithProgram(t, "testdata/Stores.java").Tool(t, "Stores").Args...)
	w.leafKey, w.rsaKey = w.ecKey("P-256"), w.key("RSA")
	w.root = w.authority(request{extensions: isCA})
	w.leaf = w.issue(request{issuer: w.root})
	return w
}

func (w *workshop) newPath() string {
	w.files++
	return filepath.Join(w.dir, strconv.Itoa(w.files))
}

func (w *workshop) save(content string) string {
	path := w.newPath()
	harness.Check(w.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *workshop) text(paths ...string) (all string) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		harness.Check(w.t, err)
		all += string(data)
	}
	return all
}

func (w *workshop) run(program, debianPackage string, args ...string) {
	if output, err := exec.Command(harness.Require(w.t, program, debianPackage), args...).CombinedOutput(); err != nil {
		w.t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
}

// openssl returns the file that a command writes. The words are split at spaces, and args are not.
func (w *workshop) openssl(words string, args ...string) string {
	path := w.newPath()
	w.run("openssl", "openssl", slices.Concat(strings.Fields(words), args, []string{"-out", path})...)
	return path
}

func (w *workshop) keytool(path, words string, args ...string) {
	quick := []string{"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-noprompt", "-keystore", path, "-storepass", password}
	w.run("keytool", "default-jre-headless", slices.Concat(strings.Fields(words), args, quick)...)
}

func (w *workshop) ask(words ...string) (string, error) {
	line := strings.Join(w.jvm.Ask(w.t, words...), " ")
	if answer, ok := strings.CutPrefix(line, "ok "); ok {
		return answer, nil
	}
	return "", errors.New(line)
}

func (w *workshop) key(algorithm string) string { return w.openssl("genpkey -algorithm " + algorithm) }
func (w *workshop) ecKey(curve string) string   { return w.key("EC -pkeyopt ec_paramgen_curve:" + curve) }

func (w *workshop) sign(r request) certificate {
	args := []string{"-subj", r.subject, "-key", r.key}
	if r.issuer.path != "" {
		args = []string{"-subj", r.subject, "-force_pubkey", w.openssl("pkey -pubout -in", r.key), "-CA", r.issuer.path, "-CAkey", r.issuer.key}
	}
	if r.extensions != "" {
		args = append(args, "-extfile", w.save(r.extensions))
	}
	return certificate{w.openssl("x509 -new "+r.flags, args...), r.key}
}

// authority signs r with a new name and a new key, unless it has them.
func (w *workshop) authority(r request) certificate {
	if r.key == "" {
		r.key = w.ecKey("P-256")
	}
	r.subject = cmp.Or(r.subject, "/CN=authority "+strconv.Itoa(w.files))
	return w.sign(r)
}

// issue signs r with the usual subject, extensions and key, unless it has others.
func (w *workshop) issue(r request) certificate {
	r.subject, r.extensions, r.key = cmp.Or(r.subject, "/O=Acme/CN=a broker"), cmp.Or(r.extensions, hasNames), cmp.Or(r.key, w.leafKey)
	return w.sign(r)
}

// write has the JVM write a store with entries, which are those of Stores.java.
func (w *workshop) write(kind, password string, entries ...string) store {
	path := w.newPath()
	_, err := w.ask(append([]string{"write", path, kind, password}, entries...)...)
	harness.Check(w.t, err)
	return store{kind: kind, path: path, password: password}
}

func (w *workshop) keyEntry(alias, password string, chain ...certificate) string {
	var paths []string
	for _, c := range chain {
		paths = append(paths, c.path)
	}
	return strings.Join([]string{"key", alias, password, chain[0].key, w.save(w.text(paths...))}, ",")
}

func trustEntry(c certificate) string { return "trust," + filepath.Base(c.path) + "," + c.path }

func (w *workshop) jks(chain ...certificate) store {
	return w.write("JKS", password, w.keyEntry("own", password, chain...))
}

func (w *workshop) trusting(anchors ...certificate) store {
	var entries []string
	for _, c := range anchors {
		entries = append(entries, trustEntry(c))
	}
	return w.write("JKS", password, entries...)
}

func (s store) opened(password string) store {
	s.password = password
	return s
}

func (s store) withKeyPassword(password string) store {
	s.keyPassword = password
	return s
}
