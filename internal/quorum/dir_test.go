package quorum

import (
	"os"
	"testing"
)

func TestASeedCountsOnlyWhileItHasARank(t *testing.T) {
	dir := Dir(t.TempDir())
	want := func(rank *Rank, err error) {
		t.Helper()
		got, readErr := dir.SeedRank()
		if err != nil || readErr != nil || (got == nil) != (rank == nil) || got != nil && *got != *rank {
			t.Fatalf("got %v (%v, %v), want %v", got, err, readErr, rank)
		}
	}
	tree, err := dir.OpenSeed()
	want(nil, err)
	want(nil, tree.Close())
	want(&Rank{3, 7}, dir.RankSeed(Rank{3, 7}))
	want(nil, dir.DropSeed())
}

func FuzzSeedRank(f *testing.F) {
	f.Add([]byte("millrace-seed/1 3 7\n"))
	f.Add([]byte("millrace-seed/2 3 7\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := Dir(t.TempDir())
		if err := os.Mkdir(dir.SeedDir(), 0o700); err != nil || os.WriteFile(dir.rankFile(), text, 0o600) != nil {
			t.Fatal(err)
		}
		if rank, err := dir.SeedRank(); rank == nil && err == nil {
			t.Error("a seed with a damaged rank was passed over")
		}
	})
}
