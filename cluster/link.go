package cluster

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
)

// A server drops a connection for which it has 64 MiB waiting, and requests time out behind much less. So everything
// that is sent or fetched has a bound on its bytes in flight.
const (
	// window is that bound for one pull, and for one object. A larger body never goes inside a message.
	window = 1 << 20
	// objectsAtOnce is how many objects a connection moves at once, in each direction.
	objectsAtOnce = 4
	// messageBytes is the bound for all the jobs and results that a connection is publishing.
	messageBytes = 2 * window
)

// link holds the bounds that all clients and workers on one connection share.
type link struct {
	uploads, downloads *semaphore.Weighted // in objects
	publishes          *semaphore.Weighted // in bytes
}

var links sync.Map // from weak.Pointer[nats.Conn] to *link

func linkOf(nc *nats.Conn) *link {
	key := weak.Make(nc)
	l, known := links.LoadOrStore(key, &link{
		uploads: semaphore.NewWeighted(objectsAtOnce), downloads: semaphore.NewWeighted(objectsAtOnce), publishes: semaphore.NewWeighted(messageBytes),
	})
	if !known {
		runtime.AddCleanup(nc, func(key weak.Pointer[nats.Conn]) { links.Delete(key) }, key)
	}
	return l.(*link)
}

// share is a part of one of a link's bounds. The zero value is none.
type share struct {
	of     *semaphore.Weighted
	weight int64
}

func (s share) hold(ctx context.Context, fn func() error) error {
	if s.of != nil {
		if err := s.of.Acquire(ctx, s.weight); err != nil {
			return err
		}
		defer s.of.Release(s.weight)
	}
	return fn()
}
