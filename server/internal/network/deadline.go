package network

import "time"

// deadline moves a socket's deadline, but not for every request: that costs a timer update.
type deadline struct {
	set func(time.Time) error
	at  time.Time
}

// extend sets the deadline at least timeout ahead, and at most an eighth more.
// A timeout that is not positive means none.
func (d *deadline) extend(timeout time.Duration) {
	const farOff = 100 * 365 * 24 * time.Hour
	if timeout <= 0 || timeout > farOff {
		timeout = farOff
	}
	slack := timeout / 8
	if left := time.Until(d.at); left < timeout || left > timeout+slack {
		d.at = time.Now().Add(timeout + slack)
		_ = d.set(d.at) // fails only on a closed socket, which the next call reports
	}
}
