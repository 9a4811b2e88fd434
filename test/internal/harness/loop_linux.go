package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// FileSystem says how to make and check one kind.
type FileSystem struct {
	Name          string
	debianPackage string
	make, check   []string // the device follows; check changes nothing
	mountOptions  string
}

// The file systems that a [LoopDisk] can have. XFS needs 300 MiB.
var (
	Ext4 = FileSystem{
		Name: "ext4", debianPackage: "e2fsprogs", mountOptions: "errors=remount-ro",
		make: []string{"mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "16384"}, check: []string{"e2fsck", "-f", "-n"},
	}
	XFS = FileSystem{
		Name: "xfs", debianPackage: "xfsprogs", mountOptions: "defaults",
		make: []string{"mkfs.xfs", "-q"}, check: []string{"xfs_repair", "-n"},
	}
	Btrfs = FileSystem{
		Name: "btrfs", debianPackage: "btrfs-progs", mountOptions: "compress=zstd",
		make: []string{"mkfs.btrfs", "-q"}, check: []string{"btrfs", "check", "--readonly"},
	}
)

// LoopDisk is a real file system whose power can be cut. Its loop device has an image in memory, and
// the kernel detaches it once the mount is gone, so nothing outlives the test however that ends.
type LoopDisk struct {
	Mount
	tb            testing.TB
	kind          FileSystem
	size          int64
	image, device *os.File
}

const loopControl = "/dev/loop-control"

// CanMountLoopDisk returns why [MountLoopDisk] would fail on this machine, or nil.
func CanMountLoopDisk() error {
	if os.Geteuid() != 0 {
		return errors.New("a power cut needs a loop device: run this test as root")
	}
	if err := unix.Access(loopControl, unix.W_OK); err != nil {
		return fmt.Errorf("a power cut needs %s (modprobe loop, or a privileged container): %w", loopControl, err)
	}
	return nil
}

// MountLoopDisk makes and mounts an empty file system.
func MountLoopDisk(tb testing.TB, kind FileSystem, size int64) *LoopDisk {
	tb.Helper()
	Check(tb, CanMountLoopDisk())
	Require(tb, kind.make[0], kind.debianPackage)
	Require(tb, kind.check[0], kind.debianPackage)
	d := &LoopDisk{Mount: newMount(tb), tb: tb, kind: kind, size: size}
	d.attach(d.newImage())
	tb.Cleanup(d.release)
	d.runOnDevice(kind.make)
	d.mount()
	return d
}

// CutPower has the image refuse all writes from this instant on. It thus keeps each write that the device
// has completed, and nothing that is only in the page cache. The kernel applies a seal between two writes.
func (d *LoopDisk) CutPower() {
	d.tb.Helper()
	_, err := unix.FcntlInt(d.image.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE)
	Check(d.tb, err)
}

// RestorePower mounts a copy of the image in the same place, which nothing may be using.
// It fails the test unless the file system is sound once it has replayed its own log.
func (d *LoopDisk) RestorePower() {
	d.tb.Helper()
	d.unmount()
	image := d.newImage()
	Check(d.tb, copySparse(image, d.image))
	d.release()
	d.attach(image)
	d.mount()
	d.unmount()
	d.runOnDevice(d.kind.check)
	d.mount()
}

// Freeze has every write to the file system wait, as on a device that hangs, until thaw or the end of the test.
func (d *LoopDisk) Freeze() (thaw func()) {
	d.tb.Helper()
	d.run(d.tb, "mountpoint", d.Dir) // Or the file system beneath would be frozen.
	d.run(d.tb, "fsfreeze", "--freeze", d.Dir)
	thaw = sync.OnceFunc(func() { d.run(d.tb, "fsfreeze", "--unfreeze", d.Dir) })
	d.tb.Cleanup(thaw)
	return thaw
}

func (d *LoopDisk) mount() {
	d.tb.Helper()
	d.run(d.tb, "mount", "-t", d.kind.Name, "-o", d.kind.mountOptions, d.device.Name(), d.Dir)
}

func (d *LoopDisk) unmount() {
	d.tb.Helper()
	d.run(d.tb, "umount", d.Dir)
}

func (d *LoopDisk) runOnDevice(command []string) {
	d.tb.Helper()
	d.run(d.tb, append(slices.Clone(command), d.device.Name())...)
}

func (d *LoopDisk) newImage() *os.File {
	d.tb.Helper()
	const name = "millrace-test-disk"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	Check(d.tb, err)
	image := os.NewFile(uintptr(fd), name)
	Check(d.tb, image.Truncate(d.size))
	return image
}

func (d *LoopDisk) attach(image *os.File) {
	d.tb.Helper()
	d.image = image
	Eventually(d.tb, "a free loop device", func() (err error) { // another process may take it first
		d.device, err = attachFreeDevice(image)
		return err
	})
}

func (d *LoopDisk) release() { Check(d.tb, errors.Join(d.device.Close(), d.image.Close())) }

func attachFreeDevice(image *os.File) (*os.File, error) {
	control, err := os.Open(loopControl)
	if err != nil {
		return nil, err
	}
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err = errors.Join(err, control.Close()); err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

// copySparse leaves out the holes, which would otherwise take memory.
func copySparse(to, from *os.File) error {
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		}
		if err != nil {
			return err
		}
	}
}
