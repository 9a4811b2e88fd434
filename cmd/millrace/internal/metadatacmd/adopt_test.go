package metadatacmd

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/internal/metaprops"
)

// kraftDirectives are:
//
//	kraft dir= [id=] [cluster=] [bare]   formats a directory as Kafka does, with a metadata log unless bare, and writes <dir>.properties
//	files dir=                           lists what is in it, with the version of meta.properties and the rank of a seed
//	mkdir path=
func kraftDirectives(t *testing.T) map[string]func(*clitest.Script, *datadriven.TestData) string {
	t.Helper()
	written, err := filepath.Abs("../kraft/testdata/kafka-4.4")
	check(t, err)
	return map[string]func(*clitest.Script, *datadriven.TestData) string{
		"kraft": func(s *clitest.Script, d *datadriven.TestData) string {
			dir, id, cluster := "", 1, "abc"
			d.ScanArgs(s.T, "dir", &dir)
			d.MaybeScanArgs(s.T, "id", &id)
			d.MaybeScanArgs(s.T, "cluster", &cluster)
			s.Check(os.MkdirAll(dir, 0o755))
			s.Check(os.WriteFile(metaprops.Path(dir), fmt.Appendf(nil, "version=1\nnode.id=%d\ncluster.id=%s\n", id, cluster), 0o644))
			if !d.HasArg("bare") {
				s.Check(os.CopyFS(metaprops.KRaftLog(dir), os.DirFS(written)))
			}
			_, port, _ := net.SplitHostPort(s.Addr) // Nobody answers there, and it is taken only on 127.0.0.1.
			s.Check(os.WriteFile(dir+".properties", fmt.Appendf(nil, "process.roles=broker,controller\nnode.id=%d\nlog.dirs=%s\n"+
				"controller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@%s\nlisteners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.2:%s\n"+
				"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n", id, dir, s.Addr, port), 0o644))
			return ""
		},
		"files": listFiles,
		"mkdir": func(s *clitest.Script, d *datadriven.TestData) string {
			s.Check(os.MkdirAll(d.CmdArgs[0].Vals[0], 0o755))
			return ""
		},
	}
}

func listFiles(s *clitest.Script, d *datadriven.TestData) (list string) {
	s.Check(filepath.WalkDir(d.CmdArgs[0].Vals[0], func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "__cluster_metadata-0":
			list += path + "\n"
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		list += path
		data, err := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			if strings.HasPrefix(line, "version=") || strings.HasPrefix(line, "millrace-seed/") {
				list += " " + strings.TrimSpace(line)
			}
		}
		list += "\n"
		return err
	}))
	return list
}
