package batch

import (
	"errors"
	"runtime"
)

// Batches that expand beyond ordinaryBudget take turns, or a few kilobytes on
// each of many connections would hold the whole budget many times over.
const ordinaryBudget = 4 << 20

var outsized = make(chan struct{}, runtime.GOMAXPROCS(0))

// inTurn calls expand within the ordinary budget and, if that is too little, again in its turn.
func inTurn(codec Codec, budget int, expand func(budget int) ([]byte, error)) ([]byte, error) {
	if codec == None || budget <= ordinaryBudget {
		return expand(budget)
	}
	if result, err := expand(ordinaryBudget); !errors.Is(err, ErrTooLarge) {
		return result, err
	}
	outsized <- struct{}{}
	defer func() { <-outsized }()
	return expand(budget)
}
