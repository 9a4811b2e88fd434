package voter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/etcd"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// foundingGrace lets the running nodes of a quorum that the settings do not show make themselves known.
const foundingGrace = quorum.LongestRedialPause * 3 / 2

// mayFound returns why this node may not found a quorum now, and the ids of the listed voters if all are known.
// Every one of them must say that it has no copy, so one that is away, with all the metadata, is never outvoted.
func (v *Voter) mayFound(survey quorum.Survey, own quorum.Report, waited time.Duration) (listed []int32, err error) {
	own.Node, own.Life = v.settings.Node, v.options.Life
	reports, err := v.listedReports(survey, own)
	if err != nil {
		return nil, err
	}
	for _, r := range reports {
		listed = append(listed, r.Node)
	}
	slices.Sort(listed)
	if len(slices.Compact(slices.Clone(listed))) < len(listed) {
		return nil, fmt.Errorf("the listed voters have the ids %v; give each its own node.id", listed)
	}
	for _, r := range reports {
		switch {
		case r.State != quorum.Empty:
			return listed, fmt.Errorf("voter %d is %s; if the others have lost their copies, see `millrace quorum recover`", r.Node, r.State)
		case r.Life != own.Life && !slices.Equal(r.Listed, listed):
			return listed, fmt.Errorf("voter %d does not list and reach the same voters, %v", r.Node, listed)
		}
	}
	founder := slices.MaxFunc(reports, compareFounders)
	withLogs := slices.IndexFunc(reports, func(r quorum.Report) bool { return r.HasLogs })
	switch pinned := v.guests.where(func(g guest) bool { return g.Quorum != "" }); {
	case len(pinned) > 0 || v.options.Dialer.Quorum() != "":
		node := v.settings.Node
		if len(pinned) > 0 {
			node = pinned[0].Node
		}
		return listed, fmt.Errorf("node %d still runs in an earlier quorum; stop it, if that one is lost", node)
	case (founder.Seed == nil || *founder.Seed == quorum.Rank{}) && withLogs >= 0: // A seed of that rank has users at most.
		return listed, fmt.Errorf("node %d has partitions, and no voter has their metadata; check metadata.log.dir and the first of "+
			"log.dirs, or stop a voter and give it that with `millrace metadata import` or `millrace metadata rebuild`", reports[withLogs].Node)
	case founder.Life != own.Life:
		return listed, fmt.Errorf("voter %d is to found the quorum", founder.Node)
	case waited < foundingGrace:
		return listed, errors.New("it is about to found the quorum")
	}
	return listed, nil
}

// listedReports returns what each voter in the settings says.
func (v *Voter) listedReports(survey quorum.Survey, own quorum.Report) (reports []quorum.Report, err error) {
	for _, listed := range v.settings.Voters {
		seen := quorum.Sighting{Report: own}
		if listed.ID != own.Node {
			seen = survey[slices.IndexFunc(survey, func(s quorum.Sighting) bool { return s.Address == listed.Address })]
		}
		switch {
		case seen.Err != nil:
			return nil, fmt.Errorf("a new quorum needs all of its voters: %w", seen.Err)
		case listed.ID != config.UnknownNode && listed.ID != seen.Report.Node:
			return nil, fmt.Errorf("the voter at %s is node %d, not %d; correct controller.quorum.voters", listed.Address, seen.Report.Node, listed.ID)
		}
		reports = append(reports, seen.Report)
	}
	return reports, nil
}

// compareFounders puts the highest seed last, and among equals the lowest id.
func compareFounders(a, b quorum.Report) int {
	none := &quorum.Rank{Epoch: -1}
	return cmp.Or(cmp.Or(a.Seed, none).Compare(*cmp.Or(b.Seed, none)), cmp.Compare(b.Node, a.Node))
}

// found makes the first copy apart, so that a crash leaves a whole one or none.
func (v *Voter) found(voters []int32, seeded bool) (*member, error) {
	v.stand(quorum.Report{State: quorum.Starting})
	draft := v.dir.Join("founding")
	if err := errors.Join(os.RemoveAll(draft), v.dir.SetAside()); err != nil {
		return nil, err
	}
	self := quorum.Member{Node: v.settings.Node, Address: v.options.Address}
	m, err := startMember(v.alive, v.memberOptions(draft, []quorum.Member{self}))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(v.alive)
	defer cancel()
	defer context.AfterFunc(m.halted, cancel)()
	m.electAlone(ctx)
	if seeded {
		err = v.plantSeed(ctx, m)
	}
	if err == nil {
		err = etcd.Roster{Voters: voters, Formed: len(voters) == 1}.Write(ctx, m)
	}
	m.close()
	if err = cmp.Or(context.Cause(m.halted), err); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Rename(draft, v.dir.Copy()), vfs.OS{}.SyncDir(string(v.dir))); err != nil {
		return nil, err
	}
	v.log.Info("founded a quorum", "voters", voters, "withMetadata", seeded)
	return v.open(nil)
}

func (v *Voter) plantSeed(ctx context.Context, m *member) (err error) {
	seed, err := v.dir.OpenSeed()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, seed.Close()) }()
	tree := seed.Connect()
	if _, err := znode.ReadClusterID(ctx, tree); errors.Is(err, znode.ErrMalformed) {
		return fmt.Errorf("%s is incomplete; run the command that wrote it again", v.dir.SeedDir())
	}
	entries, err := store.ReadTree(ctx, tree, "/")
	if err != nil {
		return err
	}
	return etcd.Load(ctx, m, entries)
}
