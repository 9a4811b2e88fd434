package logdir

// These files are our own. They tell a start what the stop before it may have cost.
const (
	// DurableFile, at the top of a log directory, is empty. It says that all that was acknowledged has been synced.
	DurableFile = "millrace-durable"
	// UncleanFile, beside it, is empty too. It says that records may have been lost, and no controller has heard so.
	UncleanFile = "millrace-unclean"
	// ShortFile, in a partition's directory, holds the high watermark below which the log was found to end.
	// It is empty if the log was made in place of a lost one.
	ShortFile = "millrace-short"
)
