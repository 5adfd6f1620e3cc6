package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Objects have the layout of JetStream's object store, and any of its clients can read them. But they are written and read
// here, a window at a time. The store's Put sends a whole object without waiting for the server. Its Get leaks a goroutine
// and the chunks when it loses the reply to its subscription, and waits for ever when no chunk is left.

const (
	maxChunk = 128 << 10
	// windowTimeout is how long one window of an object may take.
	windowTimeout = 5 * time.Second
)

// errDamaged marks an object that does not match its digest, which makes the caller send the job again. The store's Put,
// which older releases use, can leave one: while the bucket has no leader it resends chunks from a buffer that it has refilled.
var errDamaged = errors.New("damaged")

func (q *queue) objectStream() string { return "OBJ_" + q.bucket() }

func (q *queue) chunkSubject(id string) string { return "$O." + q.bucket() + ".C." + id }

func (q *queue) infoSubject(name string) string {
	return "$O." + q.bucket() + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

// ownChunks returns the id of the chunks of an object that writeObject stores: the last part of its name. So they can be
// removed even if the upload has failed.
func ownChunks(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// removeObject stands in for the store's Delete, which leaves a marker, and so needs room in a bucket that may be full.
func (q *queue) removeObject(ctx context.Context, name, chunks string) error {
	if err := q.chunks.Purge(ctx, jetstream.WithPurgeSubject(q.chunkSubject(chunks))); err != nil {
		return err
	}
	return q.chunks.Purge(ctx, jetstream.WithPurgeSubject(q.infoSubject(name)))
}

// writeObject stores body under a name that is new. It gives up when stop ends.
func (q *queue) writeObject(ctx, stop context.Context, name string, body []byte) error {
	digest := sha256.New()
	digest.Write(body)
	size := min(maxChunk, int(q.nc.MaxPayload())/2)
	object := &jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(size)}},
		Bucket:     q.bucket(), NUID: ownChunks(name), Size: uint64(len(body)), Chunks: uint32((len(body) + size - 1) / size),
		Digest: jetstream.GetObjectDigestValue(digest),
	}
	if err := q.writeChunks(ctx, stop, object, body); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, windowTimeout)
	defer cancel()
	description, _ := json.Marshal(object) // its fields cannot fail
	_, err := q.js.PublishMsg(ctx, &nats.Msg{
		Subject: q.infoSubject(name), Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}, Data: description,
	})
	return err
}

// writeChunks keeps at most a window unacknowledged. Even if it fails, it waits for the chunks that it has sent.
func (q *queue) writeChunks(ctx, stop context.Context, object *jetstream.ObjectInfo, body []byte) error {
	js, err := jetstream.New(q.nc, jetstream.WithPublishAsyncTimeout(windowTimeout))
	if err != nil {
		return err
	}
	defer js.CleanupPublisher()
	var sent []jetstream.PubAckFuture
	awaitOldest := func() (err error) {
		select {
		case <-sent[0].Ok():
		case err = <-sent[0].Err():
		case <-ctx.Done():
			err = ctx.Err()
		}
		sent = sent[1:]
		return err
	}
	size := int(object.Opts.ChunkSize)
	for chunk := range slices.Chunk(body, size) {
		if len(sent) == window/size {
			err = awaitOldest()
		}
		if stop.Err() != nil {
			err = permanent{stop.Err()}
		}
		if err != nil {
			break
		}
		var ack jetstream.PubAckFuture
		// A chunk that was sent again would be out of order.
		if ack, err = js.PublishAsync(q.chunkSubject(object.NUID), chunk, jetstream.WithRetryAttempts(0)); err != nil {
			break
		}
		sent = append(sent, ack)
	}
	for len(sent) > 0 {
		err = cmp.Or(err, awaitOldest())
	}
	return err
}

// readObject fills body with an object of that size.
func (q *queue) readObject(ctx context.Context, object *jetstream.ObjectInfo, body []byte) error {
	if !token.MatchString(object.NUID) {
		return errDamaged
	}
	creating, cancel := context.WithTimeout(ctx, windowTimeout)
	defer cancel()
	consumer, err := q.js.CreateConsumer(creating, q.objectStream(), jetstream.ConsumerConfig{
		FilterSubject: q.chunkSubject(object.NUID), AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: patience,
	})
	if err != nil {
		return err
	}
	defer func() {
		// Even if ctx has ended, since a stream has only so many consumers. If this fails, the consumer expires.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		_ = q.js.DeleteConsumer(ctx, q.objectStream(), consumer.CachedInfo().Name)
	}()

	digest, size, left := sha256.New(), 0, int(consumer.CachedInfo().NumPending)
	for left > 0 && size <= len(body) {
		before := left
		err := q.pull(ctx, consumer, left, windowTimeout, func(chunk *nats.Msg) {
			copy(body[min(size, len(body)):], chunk.Data)
			digest.Write(chunk.Data)
			size, left = size+len(chunk.Data), left-1
		})
		if err != nil || left == before {
			return cmp.Or(err, fmt.Errorf("chunks of the object %s did not arrive", object.Name))
		}
	}
	if size != len(body) || jetstream.GetObjectDigestValue(digest) != object.Digest {
		return errDamaged
	}
	return nil
}
