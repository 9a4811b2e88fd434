package metadatacmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	fileFormat   = "millrace-metadata/1"
	maxFileBytes = 1 << 30
)

// An export is one JSON document, so that a file that was cut short does not
// parse. It has a line per node, so that it can be searched and compared.
type exportFile struct {
	Format         string       `json:"format"`
	BrokerSequence int32        `json:"brokerSequence"`
	Nodes          []exportNode `json:"nodes"`
}

// exportNode has neither Text nor Base64 if its data is null.
type exportNode struct {
	Path   string  `json:"path"`
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"` // for data that is not UTF-8
}

func (snap snapshot) encode() ([]byte, error) {
	file := fmt.Appendf(nil, `{"format":%q,"brokerSequence":%d,"nodes":[`, fileFormat, snap.brokerSequence)
	for i, n := range snap.nodes {
		exported := exportNode{Path: n.path, Base64: n.data}
		if n.data != nil && utf8.Valid(n.data) {
			exported.Text, exported.Base64 = new(string(n.data)), nil
		}
		line, err := json.Marshal(exported)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			file = append(file, ',')
		}
		file = append(append(file, '\n'), line...)
	}
	return append(file, "\n]}\n"...), nil
}

func readSnapshot(r io.Reader) (snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return snapshot{}, err
	}
	if len(data) > maxFileBytes {
		return snapshot{}, errors.New("it is larger than 1 GiB")
	}
	var file exportFile
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &file); err != nil {
		return snapshot{}, fmt.Errorf("it is not a whole file from 'millrace metadata export': %w", err)
	}
	if file.Format != fileFormat {
		return snapshot{}, fmt.Errorf("its format is %.40q, and this version reads %q", file.Format, fileFormat)
	}
	snap := snapshot{brokerSequence: file.BrokerSequence}
	for _, exported := range file.Nodes {
		n := node{path: exported.Path, data: exported.Base64}
		if exported.Text != nil {
			n.data = append([]byte{}, *exported.Text...)
		}
		if !isPersistent(n.path) {
			return snapshot{}, fmt.Errorf("znode %.200q is not part of Kafka's lasting metadata", n.path)
		}
		snap.nodes = append(snap.nodes, n)
	}
	return snap, nil
}
