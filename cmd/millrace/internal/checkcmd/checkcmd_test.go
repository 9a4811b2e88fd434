package checkcmd

import (
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/security/kerberos/kerberostest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server"
)

// TestScripts has these directives beside the usual ones:
//
//	check [reworded]   checks the settings that follow, and then starts a broker on them; see [checkAndStart]
//	mkdir              makes the directories that follow
//	znode DIR PATH     saves what follows in the embedded store
//	env NAME VALUE
//	crash DIR [cut]    leaves a log directory as a kill does, or a power cut
//	later DIR          gives it the journal of a later release
//
// $TAKEN is an address in use, kafka.keytab is for kafka/localhost, and valid.p12, expiring.p12 and expired.p12 are keystores.
func TestScripts(t *testing.T) {
	clitest.Suite{
		Commands: []func() *cobra.Command{New},
		Setup:    setUp,
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			"check": checkAndStart, "mkdir": makeDirs, "znode": saveZnode, "crash": crash,
			"later": func(s *clitest.Script, d *datadriven.TestData) string {
				s.Check(os.WriteFile(filepath.Join(d.CmdArgs[0].Key, logdir.JournalFiles[0]), []byte("MRJL\x00\x02"), 0o644))
				return ""
			},
			"env": func(s *clitest.Script, d *datadriven.TestData) string {
				s.T.Setenv(d.CmdArgs[0].Key, d.CmdArgs[1].Key)
				return ""
			},
		},
		Scrub: map[string]string{
			`\w+ +listeners  this machine.*`:      "(a finding on this machine's name)",
			`\d{4}-\d\d-\d\d`:                     "DATE",
			`id is [\w-]{22}`:                     "id is CLUSTER",
			`of cluster "[\w-]{22}"`:              "of cluster CLUSTER",
			`\((dial tcp .*refused|no answer)\),`: "(CAUSE),", // a busy machine may not get as far as a refusal
		},
	}.Run(t)
}

func setUp(s *clitest.Script) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KAFKA_") || name == "MILLRACE_IMAGE" {
			s.T.Setenv(name, "") // which restores it afterwards
			s.Check(os.Unsetenv(name))
		}
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	s.Check(err)
	s.T.Cleanup(func() { s.Check(taken.Close()) })
	s.Define("TAKEN", taken.Addr().String())

	kerberostest.WriteKeytab(s.T, "kafka.keytab", "kafka/localhost")
	authority := securitytest.NewAuthority(s.T)
	for name, days := range map[string]int{"valid": 365, "expiring": 7, "expired": -7} {
		own := authority.Sign(x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().AddDate(0, 0, days)})
		s.Check(os.Symlink(own.KeyStore(securitytest.PKCS12), name+".p12"))
	}
}

// checkAndStart holds every case to three rules: the check leaves all files as they are, it prints no secret, and it
// refuses if and only if start-up does, with start-up's own reason unless the case is marked as reworded.
func checkAndStart(s *clitest.Script, d *datadriven.TestData) string {
	const file = "server.properties"
	settings := s.Expand(d.Input) + "\n"
	for _, usual := range []string{"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=data", "millrace.http.listener="} {
		if key, _, _ := strings.Cut(usual, "="); !strings.Contains("\n"+settings, "\n"+key+"=") {
			settings += usual + "\n"
		}
	}
	s.Check(os.WriteFile(file, []byte(settings), 0o600))

	before := snapshot(s)
	_, printed, _ := strings.Cut(s.Transcript("check "+file), "\n")
	var refusals []string
	for _, f := range runChecks(s.T.Context(), config.Sources{File: file, Environ: os.Environ()}, checkOptions{timeout: time.Minute}) {
		if f.Level == levelRefused {
			refusals = append(refusals, f.Message)
		}
	}
	if diff := cmp.Diff(before, snapshot(s)); diff != "" {
		s.T.Errorf("%s: the check has changed files:\n%s", d.Pos, diff)
	}
	if strings.Contains(printed, "hunter2") || strings.Contains(printed, securitytest.Password) {
		s.T.Errorf("%s: the check has printed a secret", d.Pos)
	}

	broker, err := server.Start(s.T.Context(), server.Options{File: file, Environ: os.Environ()})
	if err == nil {
		s.Check(broker.Close())
	}
	if (err == nil) != (refusals == nil) || err != nil && !d.HasArg("reworded") && !slices.Contains(refusals, err.Error()) {
		s.T.Errorf("%s: start-up says %v, and the check %q", d.Pos, err, refusals)
	}
	return printed
}

// snapshot describes all below the working directory. A directory's time shows a file that came and went.
func snapshot(s *clitest.Script) map[string]string {
	files := make(map[string]string)
	s.Check(filepath.Walk(".", func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			files[path] = fmt.Sprint(info.Mode(), info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return files
}

func makeDirs(s *clitest.Script, d *datadriven.TestData) string {
	for dir := range strings.FieldsSeq(d.Input) {
		s.Check(os.MkdirAll(dir, 0o755))
	}
	return ""
}

func crash(s *clitest.Script, d *datadriven.TestData) string {
	live, copied := s.T.TempDir(), d.CmdArgs[0].Key
	durable := func(string) engine.Config { return engine.Config{Durable: true} }
	e, err := engine.Open(s.T.Context(), engine.Options{Dirs: []string{live}, Config: durable})
	s.Check(err)
	defer func() { s.Check(e.Close()) }()
	log, err := e.Create(engine.Partition{Topic: copied}, engine.TopicID{1})
	s.Check(err)
	var b batch.Builder
	b.Add(time.Now().UnixMilli(), nil, []byte("an order"))
	one := b.Build()
	for end := range int64(2) { // The first is synced in its segment.
		_, err := log.Append(slices.Clone(one), engine.AppendOptions{})
		s.Check(errors.Join(err, log.Sync(end+1)))
	}
	s.Check(os.CopyFS(copied, os.DirFS(live)))
	if d.HasArg("cut") {
		s.Check(os.Truncate(segment.Path(filepath.Join(copied, copied+"-0"), 0, segment.LogSuffix), int64(len(one))))
	}
	return ""
}

func saveZnode(s *clitest.Script, d *datadriven.TestData) string {
	tree, err := embedded.Open([]string{d.CmdArgs[0].Key}, embedded.Options{})
	s.Check(err)
	session, path := tree.Connect(), d.CmdArgs[1].Key
	s.Check(store.EnsurePath(s.T.Context(), session, path))
	_, err = session.Multi(s.T.Context(), store.Set(path, []byte(d.Input), store.AnyVersion))
	s.Check(err)
	s.Check(tree.Close())
	return ""
}
