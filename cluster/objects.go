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
// the caller to discard. When stop ends the upload is given up, and what is left of ctx serves to wait for the chunks that were sent.
func (q *queue) stow(ctx, stop context.Context, id jobID, m *message) error {
	if len(m.body) <= min(max(int(q.nc.MaxPayload())-headerRoom, 0), window) {
		return nil
	}
	if q.storage > 0 && int64(len(m.body)) > q.storage {
		return fmt.Errorf("%w: it has %d bytes, and Storage is %d", ErrTooLarge, len(m.body), q.storage)
	}
	err := q.retryWithin(ctx, transferTimeout, share{q.link.uploads, 1}, func(ctx context.Context) error {
		if m.object != "" {
			ctx, cancel := context.WithTimeout(ctx, windowTimeout)
			defer cancel()
			if err := q.removeObject(ctx, m.object, ownChunks(m.object)); err != nil {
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
	m.body = nil
	misread := 0
	return q.retryWithin(ctx, transferTimeout, share{q.link.downloads, 1}, func(ctx context.Context) error {
		if m.body == nil {
			m.body = make([]byte, info.Size)
		}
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
		info, err := q.objects.GetInfo(ctx, object)
		if err == nil && token.MatchString(info.NUID) {
			return q.removeObject(ctx, object, info.NUID)
		}
		if misses++; err == nil || errors.Is(err, jetstream.ErrObjectNotFound) && (q.replicas == 1 || misses > 3) {
			return q.removeObject(ctx, object, ownChunks(object)) // those of an upload that failed
		}
		return err
	})
}
