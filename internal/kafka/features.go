package kafka

// Features is a set of the protocols that Kafka 3.9 lacks. A cluster offers one only if all its brokers can serve it.
type Features uint8

const (
	// NewGroups stands for consumer groups (KIP-848) and share groups (KIP-932).
	NewGroups Features = 1 << iota
	// TransactionsV2 stands for an epoch for each transaction, and partitions that join it implicitly (KIP-890).
	TransactionsV2
)

// Has reports whether the set includes all of wanted.
func (f Features) Has(wanted Features) bool { return f&wanted == wanted }
