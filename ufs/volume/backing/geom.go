package backing

import (
	"regexp"
	"strconv"
	"strings"
)

// A line of kern.geom.conftxt is DEPTH CLASS NAME SIZE SECTOR-SIZE, and then whatever
// the class adds. It follows the line of the provider that it is built on.
var (
	geomLine   = regexp.MustCompile(`^(\d+) (\S+) (.+?) (\d+) \d+(.*)`)
	geomOffset = regexp.MustCompile(`^ i \d+ o (\d+)`)
	geomFile   = regexp.MustCompile(` t vnode file (.*) label `)
)

// A geomLink says where one of FreeBSD's disk devices stores its bytes.
type geomLink struct {
	upper, lower   string // upper is the device's path, and lower that of the device or file below it.
	offset, length int64
	scattered      bool
}

// parseGeom reads kern.geom.conftxt. A device that is built on several others has
// a link to each.
func parseGeom(text string) []geomLink {
	var links []geomLink
	var ancestors []geomLink
	for line := range strings.Lines(text) {
		fields := geomLine.FindStringSubmatch(line)
		if fields == nil {
			continue // Some classes insert lines of XML.
		}
		depth, err := strconv.Atoi(fields[1])
		if err != nil || depth > len(ancestors) {
			continue
		}
		class, details := fields[2], fields[5]
		link := geomLink{upper: "/dev/" + fields[3]}
		link.length, _ = strconv.ParseInt(fields[4], 10, 64)
		ancestors = append(ancestors[:depth], link)
		if depth > 0 {
			parent := ancestors[depth-1]
			link.lower = parent.upper
			if offset := geomOffset.FindStringSubmatch(details); offset != nil {
				link.offset, _ = strconv.ParseInt(offset[1], 10, 64)
			} else {
				link.length, link.scattered = parent.length, true
			}
		} else if file := geomFile.FindStringSubmatch(details); class == "MD" && file != nil {
			link.lower = file[1]
		} else {
			continue
		}
		links = append(links, link)
	}
	return links
}

var mdIdent = regexp.MustCompile(`<unit>(\d+)</unit>(?:\s*<\w+>\d+</\w+>)*\s*<ident>(MD-DEV(\d+)-INO(\d+))<`)

// mdIdentRoom is the length at which the kernel truncates an md disk's ident.
const mdIdentRoom = 31

// parseMDFiles reads kern.geom.confxml, and returns the backing file of each md disk, keyed by the disk's path.
// The disk's ident identifies the file even after the file has been renamed.
func parseMDFiles(xml string) map[string]object {
	files := map[string]object{}
	for _, fields := range mdIdent.FindAllStringSubmatch(xml, -1) {
		if len(fields[2]) < mdIdentRoom {
			device, _ := strconv.ParseUint(fields[3], 10, 64)
			inode, _ := strconv.ParseUint(fields[4], 10, 64)
			files["/dev/md"+fields[1]] = object{kind: regularFile, device: device, inode: inode}
		}
	}
	return files
}
