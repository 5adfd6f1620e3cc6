package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	headerRoom = 1024 // of a server's limit for a message, what is kept for the headers
	maxMisread = 3    // of an object, before the fault is taken to be in it and not in a replica that lags
)

// transferTimeout is the time for an attempt to move an object. Each of its windows has a timeout of its own.
const transferTimeout = time.Hour

// stow puts a body that is too large for a message in the object store. Even if that fails, m.object is then for
// the caller to discard. When stop ends the upload is given up, and what is left of ctx serves to remove its chunks.
func (q *queue) stow(ctx, stop context.Context, id jobID, m *message) error {
	if len(m.body) <= min(max(int(q.nc.MaxPayload())-headerRoom, 0), window) {
		return nil
	}
	if err := q.link.uploads.Acquire(stop, 1); err != nil {
		return err
	}
	defer q.link.uploads.Release(1)
	err := q.retryWithin(ctx, transferTimeout, func(ctx context.Context) error {
		if m.object != "" {
			ctx, cancel := context.WithTimeout(ctx, windowTimeout)
			defer cancel()
			if err := q.objects.Delete(ctx, m.object); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
				return err
			}
		}
		// No two uploads share a name, or a late message of one that failed could replace the other.
		m.object = id.String() + "." + rand.Text()
		return q.writeObject(ctx, stop, m.object, m.body)
	})
	if err != nil {
		return fmt.Errorf("storing %d bytes: %w", len(m.body), err)
	}
	return nil
}

// load checks the size of a message's body, and reads it from the object store if it is there.
func (q *queue) load(ctx context.Context, m *message) error {
	limit := q.maxBytes
	if m.encoding == encodingFailure {
		limit = maxFailureBytes
	}
	if m.object == "" {
		return checkSize(uint64(len(m.body)), limit)
	}
	var info *jetstream.ObjectInfo
	misses := 0
	err := q.retry(ctx, func(ctx context.Context) (err error) {
		if info, err = q.objects.GetInfo(ctx, m.object); errors.Is(err, jetstream.ErrObjectNotFound) {
			if misses++; q.replicas == 1 || misses > 50 { // a replica that lags may have answered
				return permanent{fmt.Errorf("%w: its object %s is missing", ErrMalformed, m.object)}
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := checkSize(info.Size, limit); err != nil {
		return err
	}
	if err := q.link.downloads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.link.downloads.Release(1)
	m.body = make([]byte, info.Size)
	misread := 0
	return q.retryWithin(ctx, transferTimeout, func(ctx context.Context) error {
		err := q.readObject(ctx, info, m.body)
		if errors.Is(err, errDamaged) {
			if misread++; misread == maxMisread {
				return permanent{fmt.Errorf("%w: its object %s is %w", ErrMalformed, m.object, err)}
			}
		}
		return err
	})
}

// discard deletes an object if it can. MaxAge takes the rest.
func (q *queue) discard(ctx context.Context, object string) {
	if object == "" {
		return
	}
	misses := 0
	_ = q.retry(ctx, func(ctx context.Context) error {
		err := q.objects.Delete(ctx, object)
		if errors.Is(err, jetstream.ErrObjectNotFound) {
			if misses++; q.replicas == 1 || misses > 3 {
				return nil
			}
		}
		return err
	})
}
