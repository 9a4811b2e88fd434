package recordcmd

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/logcmd"
)

func TestFollowingWarnsOfADamagedPartitionAndReadsTheOthers(t *testing.T) {
	commands, dir := suite(), t.TempDir()
	commands.Commands = append(commands.Commands, logcmd.New)
	s := commands.Start(t)
	s.StartBroker("BROKER", "log.dirs="+dir)
	must(s, "topic create news --partitions 2", "")
	must(s, "produce news --partition 0", "rotten")
	segment := filepath.Join(dir, "news-0", "00000000000000000000.log")
	data, err := os.ReadFile(segment)
	s.Check(err)
	file, err := os.OpenFile(segment, os.O_WRONLY, 0)
	s.Check(err)
	_, err = file.WriteAt([]byte("R"), int64(bytes.Index(data, []byte("rotten"))))
	s.Check(err)
	s.Check(file.Close())
	if found := s.Transcript("log verify --topic news"); !strings.Contains(found, "damage found") {
		t.Fatal(found)
	}

	printed, output := io.Pipe()
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	status := make(chan int, 1)
	go func() {
		status <- s.Execute(ctx, []string{"consume", "news"}, nil, output, output)
		_ = output.Close() // it cannot fail
	}()
	lines := bufio.NewScanner(printed)
	lines.Scan()
	if want := "partition news-0, offset 0: the broker's log is damaged there (CORRUPT_MESSAGE); still trying"; !strings.HasSuffix(lines.Text(), want) {
		t.Errorf("got %q, want %q", lines.Text(), want)
	}
	must(s, "produce news --partition 1", "sound")
	lines.Scan()
	interrupt()
	if lines.Text() != "sound" || <-status != cli.StatusOK {
		t.Errorf("then it printed %q", lines.Text())
	}
}
