package repair

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func TestAPathInAnotherCaseDoesNotStandForThePartition(t *testing.T) {
	disk := memfs.NewIgnoringCase()
	for _, err := range []error{
		disk.Mkdir("/data"), disk.Mkdir("/data/orders-0"), vfs.WriteFile(disk, "/data/orders-0/"+logdir.MetadataFile, nil),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := resolve(disk, "/DATA/orders-0"); err != nil {
		t.Error(err)
	}
	if _, err := resolve(disk, "/data/Orders-0"); err == nil || !strings.Contains(err.Error(), "orders-0") {
		t.Errorf("got %v, want the partition's true name", err)
	}
}
