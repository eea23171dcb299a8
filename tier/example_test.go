package tier_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
)

// An object whose bytes lie in two places is read twice, and fetched once. With
// Options.Dir set, the next process would not fetch it at all.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	image := filepath.Join(dir, "image")
	if err := os.WriteFile(image, []byte("world....hello, "), 0o600); err != nil {
		panic(err)
	}
	src, err := source.Open(image)
	if err != nil {
		panic(err)
	}
	defer src.Close()

	cache := tier.Open(tier.Options{RAM: 16 << 20})
	defer cache.Close()
	volume := cache.Volume("greetings", src, tier.VolumeOptions{})
	piece := tier.Piece{
		Key:     tier.Key{Object: 1},
		Version: 7,
		Extents: []tier.Extent{{Offset: 9, Length: 7}, {Offset: 0, Length: 5}},
	}
	for range 2 {
		data, err := volume.Get(context.Background(), piece)
		if err != nil {
			panic(err)
		}
		stats := cache.Stats()
		fmt.Printf("%s (misses %d, RAM hits %d)\n", data, stats.Misses, stats.RAMHits)
	}
	// Output:
	// hello, world (misses 1, RAM hits 0)
	// hello, world (misses 1, RAM hits 1)
}
