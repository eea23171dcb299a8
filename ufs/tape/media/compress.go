package media

import (
	"io"
	"runtime"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/klauspost/pgzip"
)

// compressors has a constructor for each method. All split their input at fixed sizes, so the output does not depend on
// the number of cores.
var compressors = map[string]func(io.Writer) (io.WriteCloser, error){
	"zstd": func(w io.Writer) (io.WriteCloser, error) {
		// The compression window limits the memory: a job is four times its size, and each worker holds a few jobs.
		z, err := zstd.NewWriter(w, zstd.WithConcurrentBlocks(true),
			zstd.WithEncoderConcurrency(workers()), zstd.WithWindowSize(512<<10))
		if err != nil {
			return nil, err
		}
		return z, nil
	},
	"gzip": func(w io.Writer) (io.WriteCloser, error) {
		z := pgzip.NewWriter(w)
		z.ModTime = time.Unix(0, 0)
		return z, z.SetConcurrency(512<<10, 2*workers())
	},
}

// workers returns at least 2, because zstd splits its input differently with a single worker.
func workers() int { return max(2, runtime.GOMAXPROCS(0)) }
