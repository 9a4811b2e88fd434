package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
)

// Leader tells a client that asked the wrong broker where to go (KIP-951).
type Leader struct {
	ID, Epoch int32
}

// Node is the address of a broker that a Leader names.
type Node struct {
	ID   int32
	Host string
	Port int32
	Rack *string
}

func appendLeaderTag(dst []byte, tag byte, leader *Leader) []byte {
	dst = append(dst, tag, 4+4+1)
	dst = kbin.AppendInt32(dst, leader.ID)
	dst = kbin.AppendInt32(dst, leader.Epoch)
	return append(dst, 0)
}

// appendNodesTag appends the closing tagged section of a Produce or Fetch response.
func appendNodesTag(dst []byte, e encoding, nodes []Node) []byte {
	if len(nodes) == 0 {
		return e.noTags(dst)
	}
	field := e.count(nil, len(nodes))
	for _, node := range nodes {
		field = kbin.AppendInt32(field, node.ID)
		field = e.text(field, node.Host)
		field = kbin.AppendInt32(field, node.Port)
		field = e.nullableText(field, node.Rack)
		field = e.noTags(field)
	}
	dst = append(dst, 1, 0)
	dst = kbin.AppendUvarint(dst, uint32(len(field)))
	return append(dst, field...)
}
