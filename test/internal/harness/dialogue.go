package harness

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Dialogue is a program that reads commands, each a line of words parted by
// tabs, and ends each answer with a line that holds only a full stop.
type Dialogue struct {
	process           *Process
	commands, answers *os.File
	lines             *bufio.Scanner
}

// StartDialogue runs such a program until the test ends. Its standard error is its log.
func StartDialogue(tb testing.TB, command ...string) *Dialogue {
	tb.Helper()
	p := newProcess(tb, filepath.Base(command[0]), tb.TempDir())
	stdin, commands, err := os.Pipe()
	Check(tb, err)
	answers, stdout, err := os.Pipe()
	Check(tb, err)
	tb.Cleanup(func() { Check(tb, errors.Join(commands.Close(), answers.Close())) })
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_APPEND, 0)
	Check(tb, err)
	p.cmd = exec.Command(command[0], command[1:]...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, stdout, log
	p.exited, err = spawn(p.cmd)
	Check(tb, errors.Join(err, stdin.Close(), stdout.Close(), log.Close()))
	return &Dialogue{process: p, commands: commands, answers: answers, lines: bufio.NewScanner(answers)}
}

// Ask sends a command and returns the lines of its answer.
func (d *Dialogue) Ask(tb testing.TB, words ...string) (answer []string) {
	tb.Helper()
	_, err := fmt.Fprintln(d.commands, strings.Join(words, "\t"))
	Check(tb, errors.Join(err, d.answers.SetReadDeadline(time.Now().Add(Patience))))
	for d.lines.Scan() {
		if d.lines.Text() == "." {
			return answer
		}
		answer = append(answer, d.lines.Text())
	}
	d.process.Kill() // its late answer must not pass for the next one
	tb.Fatalf("%s did not finish %q (%v), after answering %q", d.process.name, words, d.lines.Err(), answer)
	return nil
}
