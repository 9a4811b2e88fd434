// Package suffixes groups the kinds of file that make up a segment, so that recovery and repair agree on them.
package suffixes

import "github.com/millrace-broker/millrace/segment"

var (
	// Indexes can be rebuilt from the file of batches.
	Indexes = []string{segment.OffsetIndexSuffix, segment.TimeIndexSuffix, segment.AbortIndexSuffix}
	// All has the file of batches first.
	All = append([]string{segment.LogSuffix}, Indexes...)
)
