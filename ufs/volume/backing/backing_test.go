package backing

import "testing"

// cycle is a layout in which a device's backing file seems to lie on that same device.
type cycle struct{ device, file object }

func (c cycle) beneath(object) []extent { return []extent{allOf(c.file)} }
func (c cycle) deviceOf(object) object  { return c.device }

func TestCycleEnds(t *testing.T) {
	c := cycle{object{kind: charDevice, device: 1}, object{kind: regularFile, device: 1, inode: 2}}
	if overlaps(c, object{kind: regularFile, device: 1, inode: 3}, c.device) {
		t.Error("another file is no part of the cycle")
	}
}

func TestIntersects(t *testing.T) {
	exact := func(offset, length int64) extent { return extent{offset: offset, length: length} }
	scattered := extent{offset: 10, length: 10, scattered: true}
	for _, c := range []struct {
		a, b extent
		want bool
	}{
		{exact(0, 10), exact(10, 10), false},
		{exact(0, 11), exact(10, 10), true},
		{exact(5, toTheEnd), exact(10, toTheEnd), true},
		{exact(5, 0), exact(0, 10), false},
		{scattered, exact(10, 10), true},
		{scattered, exact(10, 9), false},
		{scattered, scattered, false},
	} {
		if c.a.intersects(c.b) != c.want || c.b.intersects(c.a) != c.want {
			t.Errorf("%+v and %+v: want %v", c.a, c.b, c.want)
		}
	}
}
