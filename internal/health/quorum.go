package health

// Quorum is how one node sees the voters of a cluster without ZooKeeper.
type Quorum struct {
	// Leader is -1 if none is in reach.
	Leader int32 `json:"leader"`
	// Voters counts the nodes that are meant to vote, and Voting those that do.
	Voters int `json:"voters"`
	Voting int `json:"voting"`
	// Trouble has a line for each of the others.
	Trouble []string `json:"trouble,omitempty"`
}
