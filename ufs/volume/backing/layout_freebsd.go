package backing

import "golang.org/x/sys/unix"

type geomLayout struct {
	links   []geomLink
	mdFiles map[string]object
}

func systemLayout() layout {
	text, _ := unix.Sysctl("kern.geom.conftxt")
	xml, _ := unix.Sysctl("kern.geom.confxml")
	return geomLayout{parseGeom(text), parseMDFiles(xml)}
}

func (l geomLayout) beneath(device object) []extent {
	var extents []extent
	for _, link := range l.links {
		if upper, _ := objectAt(link.upper); upper != device {
			continue
		}
		lower, ok := l.mdFiles[link.upper]
		if !ok {
			lower, ok = objectAt(link.lower)
		}
		if ok {
			extents = append(extents, extent{lower, link.offset, link.length, link.scattered})
		}
	}
	return extents
}

func (geomLayout) deviceOf(file object) object { return object{kind: charDevice, device: file.device} }
