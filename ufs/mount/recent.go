//go:build linux || freebsd

package mount

// recent is a map that forgets: it keeps what was used during the last one or
// two limits' worth of cost.
type recent[K comparable, V any] struct {
	young, old  map[K]V
	cost, limit int64
}

func (r *recent[K, V]) get(key K) (value V, young, ok bool) {
	if value, ok = r.young[key]; ok {
		return value, true, true
	}
	value, ok = r.old[key]
	return value, false, ok
}

func (r *recent[K, V]) put(key K, value V, cost int64) {
	if r.young == nil || r.cost >= r.limit {
		r.young, r.old, r.cost = map[K]V{}, r.young, 0
	}
	r.young[key] = value
	r.cost += cost
}
