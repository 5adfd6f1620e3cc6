package core

import "sync/atomic"

// Refs counts the users of something that may be closed while it is in use. Whoever ends last, be it a user
// or the closer, is told so and releases it.
type Refs struct{ n atomic.Int64 }

const refsClosed = 1 << 62

// Acquire adds a user. It fails after Close.
func (r *Refs) Acquire() bool {
	for {
		n := r.n.Load()
		if n&refsClosed != 0 {
			return false
		}
		if r.n.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Join is Acquire, but also succeeds after Close for as long as there are other users.
func (r *Refs) Join() bool {
	for {
		n := r.n.Load()
		if n == refsClosed {
			return false
		}
		if r.n.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release removes a user.
func (r *Refs) Release() (last bool) { return r.n.Add(-1) == refsClosed }

// Close refuses new users. first is false if it had been called before.
func (r *Refs) Close() (first, last bool) {
	n := r.n.Or(refsClosed)
	return n&refsClosed == 0, n == 0
}

// Closed reports whether Close has been called.
func (r *Refs) Closed() bool { return r.n.Load()&refsClosed != 0 }

// suspend closes r if it has no users. resume undoes that.
func (r *Refs) suspend() bool { return r.n.CompareAndSwap(0, refsClosed) }

func (r *Refs) resume() { r.n.Store(0) }
