// Package metadata moves a cluster's metadata between stores, and rebuilds it
// from log directories.
//
// It works while the brokers are stopped, and only an export or a new password
// may go on beside them. Other changes are first made to a tree in memory and checked there. While
// they are copied to the real store, its cluster id is replaced by text that
// no broker can read, so after a crash no broker starts on half the metadata,
// and running the command again finishes the job.
package metadata

// Summary describes what was exported or imported.
type Summary struct {
	Store      string `json:"store"`
	ClusterID  string `json:"clusterId"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	Nodes      int    `json:"nodes"`
	// AwaitedBrokers must all be started after an import before any of them serves.
	AwaitedBrokers []int32 `json:"awaitedBrokers,omitempty"`
}
