package tier

// requestHeap is a min-heap by offset. container/heap would allocate for each push.
type requestHeap []request

func (h *requestHeap) push(r request) {
	q := append(*h, r)
	for i := len(q) - 1; i > 0; {
		parent := (i - 1) / 2
		if q[parent].offset <= q[i].offset {
			break
		}
		q[parent], q[i] = q[i], q[parent]
		i = parent
	}
	*h = q
}

func (h *requestHeap) pop() request {
	q, last := *h, len(*h)-1
	lowest := q[0]
	q[0], q[last] = q[last], request{}
	q = q[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < len(q) && q[child+1].offset < q[child].offset {
			child++
		}
		if child >= len(q) || q[i].offset <= q[child].offset {
			break
		}
		q[child], q[i] = q[i], q[child]
		i = child
	}
	*h = q
	return lowest
}
