package workload

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

//go:generate go test -run TestSampleIsUpToDate -update

// Sample makes the volume in testdata: 32 MiB of UFS2 with 600 text files and one file of each other kind.
// The files repeat a few pages, so that the image compresses well.
func Sample(path string) error {
	return build(path, mkfs.Options{Size: 32 * mib, Inodes: 2048, Label: "sample"}, func(fs *mkfs.FS) {
		r := rand.New(rand.NewPCG(4, 0))
		prose := bytes.Repeat(text(r, 64<<10), 16)
		for _, user := range []string{"home/user1", "home/user2", "srv/www"} {
			for d := range 10 {
				dir := fs.MkdirAll(fmt.Sprintf("%s/project%d", user, d))
				for i := range 20 {
					name := fmt.Sprintf("notes%02d.txt", i)
					size := int(min(12000*math.Exp(1.3*r.NormFloat64()), 900_000))
					dir.WriteFile(name, fmt.Appendf(nil, "%s/project%d/%s\n%s", user, d, name, prose[r.IntN(64<<10):][:size]))
				}
			}
		}
		etc := fs.Mkdir("etc")
		etc.WriteFile("motd", []byte("This is warmdump's sample volume.\n")).
			SetAttrs(ufs.ExtAttr{Namespace: ufs.NamespaceUser, Name: "comment", Value: []byte("an extended attribute")})
		etc.Link("motd", "issue")
		fs.Symlink("etc/motd", "README")
		run := fs.MkdirAll("var/run")
		run.Mknod("fifo", ufs.TypeFIFO|0o600, 0)
		run.WriteFile("sparse", prose[:100]).WriteAt(prose[:100], 4*mib)
	})
}
