package config

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
)

const cleanFile = `broker.rack=zürich
# a comment that ends in a backslash \
log.dirs=/data/a,\
    /data/b
unclean.leader.election.enable=true
compression.type=lz4
`

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanFile) }
	for name, content := range map[string]string{
		"clean":               cleanFile,
		"CRLF":                with("\n", "\r\n"),
		"CR":                  with("\n", "\r"),
		"BOM":                 byteOrderMark + cleanFile,
		"joined files":        with("log.pre", byteOrderMark+"log.pre"),
		"UTF-16LE":            inUTF16(binary.LittleEndian, byteOrderMark+with("\n", "\r\n")),
		"UTF-16BE":            inUTF16(binary.BigEndian, byteOrderMark+cleanFile),
		"UTF-16LE, no mark":   inUTF16(binary.LittleEndian, cleanFile),
		"UTF-16BE, no mark":   inUTF16(binary.BigEndian, cleanFile),
		"Latin-1":             with("ü", "\xfc"),
		"escaped":             with("ü", `\u00fc`),
		"trailing spaces":     with("\n", " \t\n"),
		"indented":            with("\n", "\n\t"),
		"no-break spaces":     with("=", "\u00a0=\u00a0"),
		"colons":              with("=", ": "),
		"letter case":         with("true", "TRUE", "lz4", "LZ4", "log.dirs", "Log.Dirs"),
		"no last newline":     strings.TrimSpace(cleanFile),
		"backslash at end":    strings.TrimSpace(cleanFile) + `\`,
		"Ctrl-Z":              cleanFile + "\x1a",
		"comma after a list":  with("/data/b", "/data/b,"),
		"exclamation comment": with("#", "!"),
	} {
		t.Run(name, func(t *testing.T) {
			b, warnings := mustLoadFrom(t, saved(t, content))
			equal(t, warnings, nil)
			equal(t, BrokerRack.Of(b), "zürich")
			equal(t, b.LogDirs(), []string{"/data/a", "/data/b"})
			equal(t, UncleanLeaderElectionEnable.Of(b), true)
			equal(t, CompressionType.Of(b), "lz4")
		})
	}
}

func TestEscapesThatJavaWrites(t *testing.T) {
	b, _ := mustLoadFrom(t, saved(t, `listeners=PLAINTEXT\://localhost\:0`+"\n"+`log.dirs=/data/a\ b\\`+"\n"+`broker.rack=\uD83C\uDF0A`))
	equal(t, b.Listeners(), []Listener{{plaintext, "localhost", 0, plaintext}})
	equal(t, b.LogDirs(), []string{`/data/a b\`})
	equal(t, BrokerRack.Of(b), "🌊")
}

func TestEmptyFileGetsAWarning(t *testing.T) {
	_, warnings := mustLoadFrom(t, saved(t, ""))
	equal(t, warnings, []string{"server.properties holds no settings"})
}

func TestUnusableFiles(t *testing.T) {
	for content, want := range map[string]string{
		"PK\x03\x04\x00\x00":                "server.properties is not a text file",
		strings.Repeat("#", maxFileBytes+1): "server.properties is larger than 4 MiB",
	} {
		_, _, err := Load(saved(t, content))
		failsWith(t, err, want)
	}
	_, _, err := Load(Sources{File: "missing\n.properties"})
	failsWith(t, err, `cannot read "missing\n.properties": no such file or directory`)
	_, _, err = Load(Sources{File: "."})
	failsWith(t, err, "cannot read .: is a directory")
}

func checkMessage(t *testing.T, message string) {
	t.Helper()
	if strings.ContainsFunc(message, unicode.IsControl) {
		t.Errorf("message has a control character: %q", message)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(stockSettings))
	f.Add([]byte(inUTF16(binary.LittleEndian, cleanFile)))
	f.Add([]byte("listeners=A://[::1]:0,B://h:1\nlistener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT\ninter.broker.listener.name=a"))
	f.Add([]byte("max.connections.per.ip.overrides=a:1\nlistener.name.a.max.connections=1\nbroker.rack=${a:b:c}\\u00e9\nssl.x"))
	f.Add([]byte("listener.name.a.max.connections=1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		props, err := parseProperties(DecodeText(data))
		if err != nil {
			checkMessage(t, err.Error())
			return
		}
		var from Sources
		for _, p := range props {
			// Without providers, no input can make the test read a file.
			if override := p.key + "=" + p.value; !strings.Contains(strings.ToLower(override), providersKey) {
				from.Overrides = append(from.Overrides, override)
			}
		}
		b, warnings, err := Load(from)
		for _, warning := range warnings {
			checkMessage(t, warning)
		}
		if err != nil {
			checkMessage(t, err.Error())
			return
		}
		declared := slices.DeleteFunc(b.Describe(), func(e Entry) bool {
			return brokerTable.byKey[e.Name] == nil && strings.HasPrefix(e.Name, listenerPrefix)
		})
		equal(t, len(declared), len(brokerTable.all))
		equal(t, len(b.plainTopic.Describe()), len(topicTable.all))
	})
}
