package clustercmd

import (
	"bytes"
	"os"
	"strings"

	"github.com/cockroachdb/datadriven"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/server"
)

// dataBroker is a broker whose files a script can reach, in the directory named data.
type dataBroker struct{ *server.Broker }

// "serve" starts it, with the settings that follow.
func (b *dataBroker) serve(s *clitest.Script, d *datadriven.TestData) string {
	b.Broker = s.StartBroker("BROKER", append([]string{"broker.id=1", "log.dirs=data"}, strings.Fields(d.Input)...)...)
	return identify(s, d)
}

// "stop" stops it.
func (b *dataBroker) stop(s *clitest.Script, _ *datadriven.TestData) string {
	s.Check(b.Close())
	return ""
}

// "spoil FILE WORD" writes a word of a file in capitals, in place.
func spoil(s *clitest.Script, d *datadriven.TestData) string {
	path, word := d.CmdArgs[0].Key, []byte(d.CmdArgs[1].Key)
	data, err := os.ReadFile(path)
	s.Check(err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	s.Check(err)
	_, err = file.WriteAt(bytes.ToUpper(word), int64(bytes.Index(data, word)))
	s.Check(err)
	s.Check(file.Close())
	return ""
}

// "rename FROM TO" moves a file or a directory.
func rename(s *clitest.Script, d *datadriven.TestData) string {
	s.Check(os.Rename(d.CmdArgs[0].Key, d.CmdArgs[1].Key))
	return ""
}
