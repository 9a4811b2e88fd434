//go:build integration && linux

package compare

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func (t target) withProfiles(wanted bool) target {
	if wanted {
		t.profiled = t.cluster.brokers
	}
	return t
}

// startProfiles records the CPU of the profiled brokers for a round of that length, or of no set length if it is 0.
func (t target) startProfiles(length time.Duration) (wait func()) {
	seconds := math.Ceil(cmp.Or(length, 10*time.Second).Seconds())
	var recordings errgroup.Group
	for _, broker := range t.profiled {
		url := fmt.Sprint(broker.HTTPOrigin(), "/debug/pprof/profile?seconds=", seconds)
		recordings.Go(func() error { return saveProfile(url) })
	}
	return func() { harness.Check(t.b, recordings.Wait()) }
}

func saveProfile(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	if err := os.MkdirAll(*profiles, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(*profiles, "*.pprof")
	if err != nil {
		return err
	}
	_, err = io.Copy(file, response.Body)
	return errors.Join(err, file.Close())
}
