//go:build linux || freebsd

package mount

// agingMap is a map with two generations. When the cost of the young generation reaches limit, it replaces the old
// generation, whose entries are dropped.
type agingMap[K comparable, V any] struct {
	young, old  map[K]V
	cost, limit int64
}

// get returns the zero value for a missing key. To keep an entry that is old, the caller must put it again.
func (m *agingMap[K, V]) get(key K) (value V, old bool) {
	if value, ok := m.young[key]; ok {
		return value, false
	}
	value, old = m.old[key]
	return value, old
}

func (m *agingMap[K, V]) put(key K, value V, cost int64) {
	if m.young == nil || m.cost >= m.limit {
		m.young, m.old, m.cost = map[K]V{}, m.young, 0
	}
	m.young[key] = value
	m.cost += cost
}
