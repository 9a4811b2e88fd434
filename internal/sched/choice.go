package sched

// Choice is a scheduler among the options of a public package, which embeds it under an unexported name.
// It has no exported member, so only code in this module can see or set it.
type Choice struct{ scheduler *Scheduler }

func (c *Choice) setScheduler(s *Scheduler) { c.scheduler = s }

// Choose sets the scheduler in options that embed a Choice.
func Choose(options interface{ setScheduler(*Scheduler) }, s *Scheduler) { options.setScheduler(s) }

// Chosen returns the scheduler given to Choose, or nil.
func Chosen(c Choice) *Scheduler { return c.scheduler }
