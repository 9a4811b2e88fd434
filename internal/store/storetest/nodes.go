package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/store"
)

func nullAndEmptyDataDiffer(f fixture) {
	f.write(create("/null"), store.Create("/empty", []byte{}, store.Persistent))
	null, _ := f.get("/null")
	empty, _ := f.get("/empty")
	if null != nil || empty == nil || len(empty) != 0 {
		f.Errorf("null reads as %#v and empty as %#v", null, empty)
	}
}

func statsFollowWrites(f fixture) {
	input := []byte("one")
	results := f.write(create("/a"), store.Set("/a", input, 0))
	input[0] = 'x'
	data, first := f.get("/a")
	if string(data) != "one" || first != results[1].Stat || first.Version != 1 || first.Czxid == 0 || first.Mzxid != first.Czxid {
		f.Errorf("read %q, %+v after a set that gave %+v", data, first, results[1].Stat)
	}
	f.write(create("/a/c"), store.Create("/a/b", nil, store.Ephemeral), store.Set("/a", nil, 1))
	_, second := f.get("/a")
	if second.Version != 2 || second.Czxid != first.Czxid || second.Mzxid <= first.Mzxid || second.NumChildren != 2 || second.CtimeMs == 0 {
		f.Errorf("stat went from %+v to %+v", first, second)
	}
	if _, child := f.get("/a/b"); child.EphemeralOwner != f.s.Session() || child.EphemeralOwner == 0 || second.EphemeralOwner != 0 {
		f.Errorf("session %d: owners are %d and %d", f.s.Session(), second.EphemeralOwner, child.EphemeralOwner)
	}
	if names, err := f.s.Children(f.ctx, "/a"); err != nil || !slices.Equal(names, []string{"b", "c"}) {
		f.Errorf("children: %q, %v", names, err)
	}
}

func refusals(f fixture) {
	f.write(create("/a"), create("/a/b"), store.Create("/e", nil, store.Ephemeral))
	for _, c := range []struct {
		op   store.Op
		want error
	}{
		{create("/a"), store.ErrNodeExists},
		{create("/x/y"), store.ErrNoNode},
		{create("/e/child"), store.ErrEphemeralParent},
		{create("/a/../b"), store.ErrInvalidPath},
		{create("/a/"), store.ErrInvalidPath},
		{create("/a\x00"), store.ErrInvalidPath},
		{create("a"), store.ErrInvalidPath},
		{store.Delete("/", store.AnyVersion), store.ErrInvalidPath},
		{store.Set("/x", nil, store.AnyVersion), store.ErrNoNode},
		{store.Set("/a", nil, 1), store.ErrBadVersion},
		{store.Delete("/a", 0), store.ErrNotEmpty},
		{store.Delete("/a", 1), store.ErrBadVersion},
		{store.Delete("/x", store.AnyVersion), store.ErrNoNode},
		{store.Check("/a", 1), store.ErrBadVersion},
		{store.Check("/x", store.AnyVersion), store.ErrNoNode},
	} {
		_, err := f.s.Multi(f.ctx, store.Check("/a", 0), c.op, store.Check("/a", 0))
		refused, ok := errors.AsType[*store.OpError](err)
		if !ok || refused.Index != 1 || refused.Path != c.op.Path || !errors.Is(err, c.want) || errors.Is(err, store.ErrMaybeApplied) {
			f.Errorf("%v %q: got %#v, want %v at index 1", c.op.Kind, c.op.Path, err, c.want)
		}
	}
	_, _, err := f.s.Get(f.ctx, "/x")
	f.wantError("get", err, store.ErrNoNode)
	_, err = f.s.Children(f.ctx, "/x")
	f.wantError("children", err, store.ErrNoNode)
	_, _, err = f.s.Exists(f.ctx, "/a//b")
	f.wantError("exists", err, store.ErrInvalidPath)

	cancelled, cancel := context.WithCancel(f.ctx)
	cancel()
	_, err = f.s.Multi(cancelled, create("/late"))
	f.wantError("cancelled write", err, context.Canceled)
	if f.exists(f.s, "/late") {
		f.Error("a write went through on a cancelled context")
	}
}

func multiIsAtomic(f fixture) {
	f.write(create("/kept"), store.Create("/unchanged", []byte("old"), store.Persistent))
	_, err := f.s.Multi(f.ctx, create("/new"), create("/new/child"), store.Delete("/kept", 0),
		store.Set("/unchanged", []byte("new"), 0), store.Check("/unchanged", 0))
	f.wantError("check after a set", err, store.ErrBadVersion)
	data, stat := f.get("/unchanged")
	if f.exists(f.s, "/new") || !f.exists(f.s, "/kept") || string(data) != "old" || stat.Version != 0 {
		f.Error("a failed transaction left a trace")
	}
	if results := f.write(); len(results) != 0 {
		f.Errorf("an empty transaction gave %v", results)
	}
}

func sequentialNamesRise(f fixture) {
	f.write(create("/q"))
	for i := range 3 {
		path := f.write(store.Create("/q/item_", nil, store.Sequential))[0].Path
		if want := fmt.Sprintf("/q/item_%010d", i); path != want {
			f.Fatalf("got %s, want %s", path, want)
		}
		f.write(store.Delete(path, 0))
	}
}

func batchesAreIndependent(f fixture) {
	const count, taken = 300, 7
	var paths []string
	var txns [][]store.Op
	for i := range count {
		paths = append(paths, fmt.Sprint("/n", i))
		txns = append(txns, []store.Op{store.Create(paths[i], []byte(paths[i]), store.Persistent)})
	}
	f.write(txns[taken]...)
	for i, outcome := range f.s.MultiEach(f.ctx, txns) {
		if i == taken {
			f.wantError("taken path", outcome.Err, store.ErrNodeExists)
		} else if outcome.Err != nil || outcome.Results[0].Path != paths[i] {
			f.Fatalf("transaction %d: %+v", i, outcome)
		}
	}
	nodes := f.s.GetEach(f.ctx, append(paths, "/missing"))
	for i, path := range paths {
		if nodes[i].Err != nil || string(nodes[i].Data) != path {
			f.Fatalf("%s: %+v", path, nodes[i])
		}
	}
	f.wantError("missing path", nodes[count].Err, store.ErrNoNode)
}

func versionsSerializeRacers(f fixture) {
	const racers, turns = 3, 5
	f.write(create("/tally"))
	var group errgroup.Group
	for range racers {
		s := f.connect()
		group.Go(func() error {
			for done := 0; done < turns; {
				data, stat, err := s.Get(f.ctx, "/tally")
				if err == nil {
					_, err = s.Multi(f.ctx, store.Set("/tally", append(data, '|'), stat.Version))
				}
				if err == nil {
					done++
				} else if !errors.Is(err, store.ErrBadVersion) {
					return err
				}
			}
			return nil
		})
	}
	f.check(group.Wait())
	if data, _ := f.get("/tally"); len(data) != racers*turns {
		f.Errorf("%d of %d updates survived", len(data), racers*turns)
	}
}

func sizeLimit(f fixture) {
	_, err := f.s.Multi(f.ctx, store.Create("/big", make([]byte, store.MaxTxnBytes), store.Persistent))
	f.wantError("oversized write", err, store.ErrTooLarge)
	const nearLimit = store.MaxTxnBytes - 1024
	f.write(store.Create("/big", make([]byte, nearLimit), store.Persistent))
	if data, _ := f.get("/big"); len(data) != nearLimit {
		f.Errorf("read back %d bytes of %d", len(data), nearLimit)
	}
}

func treeHelpers(f fixture) {
	const children = 3000 // more than DeleteTree puts in one transaction
	f.check(store.EnsurePath(f.ctx, f.s, "/a/b/c"))
	f.check(store.EnsurePath(f.ctx, f.s, "/a/b"))
	var ops []store.Op
	for i := range children {
		ops = append(ops, create(fmt.Sprintf("/a/b/c/%s%d", strings.Repeat("x", i%50), i)))
	}
	f.write(ops...)

	entries, err := store.ReadTree(f.ctx, f.s, "/a")
	if err != nil || len(entries) != 3+children || entries[2].Path != "/a/b/c" || entries[2].Data != nil {
		f.Fatalf("read %d entries, %v", len(entries), err)
	}
	f.check(store.DeleteTree(f.ctx, f.s, "/a/b"))
	f.check(store.DeleteTree(f.ctx, f.s, "/a/b"))
	if f.exists(f.s, "/a/b") || !f.exists(f.s, "/a") {
		f.Error("DeleteTree removed the wrong nodes")
	}
}
