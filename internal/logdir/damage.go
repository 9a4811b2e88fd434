package logdir

// Our own files about damage.
const (
	// ScrubCheckpoint, at the top of a log directory, says how far the scrubber has come with each log.
	ScrubCheckpoint = "millrace-scrub-checkpoint"
	// DamageFile, in a partition's directory, lists the stretches that are known to be damaged.
	DamageFile = "millrace-damage"
	// DamagedSuffix follows an offset. The file holds the bytes that were there before they were mended.
	DamagedSuffix = ".damaged"
	// DraftStage ends the name of a file that is of no use after a stop. Any broker removes it when it starts.
	DraftStage = ".draft" + DeletedStage
)
