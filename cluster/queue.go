package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	workersConsumer = "workers"
	maxWorkers      = 1 << 16 // that can wait for jobs at once
)

// queue is what one name has on the servers. It does not change once open, and its handles stay good if what they
// name is made again.
type queue struct {
	config
	name          string
	nc            *nats.Conn
	link          *link
	js            jetstream.JetStream
	jobs, results jetstream.Stream
	workers       jetstream.Consumer
	objects       jetstream.ObjectStore
	chunks        jetstream.Stream // behind objects
}

func openQueue(ctx context.Context, nc *nats.Conn, name string, opts []Option) (*queue, error) {
	switch {
	case nc == nil:
		return nil, errors.New("the connection is nil")
	case !token.MatchString(name):
		return nil, fmt.Errorf("invalid name %.80q: a name is 1 to 64 ASCII letters, digits, '-' and '_'", name)
	}
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	q := &queue{config: c, name: name, nc: nc, link: linkOf(nc), js: js}
	err = q.retry(ctx, func(ctx context.Context) error {
		_, err := js.AccountInfo(ctx)
		if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return permanent{err}
		}
		if err != nil {
			return err
		}
		if err := checkVersion(nc.ConnectedServerVersion()); err != nil {
			return permanent{err}
		}
		return q.declare(ctx)
	})
	if hasCode(err, codeSizeRequired) {
		err = fmt.Errorf("the account needs a size for each stream, so give the option Storage: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %q: %w", name, err)
	}
	return q, nil
}

// checkVersion refuses a server that would drop the metadata of streams. It accepts a version that it cannot read.
func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && cmp.Or(major-2, minor-10) < 0 {
		return fmt.Errorf("the server is nats-server %s, and Braid needs 2.10 or later", version)
	}
	return nil
}

func (q *queue) subject(kind string, id jobID) string {
	return "braid." + q.name + "." + kind + "." + id.String()
}

func (q *queue) jobsName() string    { return "braid-jobs-" + q.name }
func (q *queue) resultsName() string { return "braid-results-" + q.name }
func (q *queue) bucket() string      { return "braid-" + q.name }

// declare finds or creates each part, and takes on the name's settings. The stream of jobs holds those, so that of
// two processes which start at once only one decides.
func (q *queue) declare(ctx context.Context) (err error) {
	all := jobID{"*", "*"}
	stream := func(name string, s settings, subjects ...string) (jetstream.Stream, error) {
		found, err := q.js.Stream(ctx, name)
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return found, err
		}
		return q.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: subjects, Retention: jetstream.WorkQueuePolicy, Replicas: s.replicas, MaxAge: s.maxAge,
			MaxBytes: s.storage, Discard: jetstream.DiscardNew,
			Metadata: map[string]string{"braid.lease": s.lease.String()},
		})
	}
	if q.jobs, err = stream(q.jobsName(), q.or(defaults), q.subject(kindJob, all)); err != nil {
		return err
	}
	found := q.jobs.CachedInfo().Config
	lease, err := time.ParseDuration(found.Metadata["braid.lease"])
	if err != nil || lease < time.Second || found.MaxAge <= 0 {
		return permanent{fmt.Errorf("the stream %s is not as Braid makes it: delete it, or use another name", found.Name)}
	}
	have := settings{found.Replicas, lease, found.MaxAge, max(found.MaxBytes, 0)}
	if want := q.or(have); want != have {
		return permanent{fmt.Errorf("it exists with %v, not %v: give all its workers and clients the same options", have, want)}
	}
	q.settings = have

	if q.results, err = stream(q.resultsName(), have, q.subject(kindResult, all), q.subject(kindTries, all)); err != nil {
		return err
	}
	if q.objects, err = q.js.ObjectStore(ctx, q.bucket()); errors.Is(err, jetstream.ErrBucketNotFound) {
		q.objects, err = q.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: q.bucket(), TTL: q.maxAge, Replicas: q.replicas, MaxBytes: q.storage})
	}
	if err == nil {
		q.chunks, err = q.js.Stream(ctx, q.objectStream())
	}
	if err != nil {
		return err
	}
	// Deliveries have no limit, since JetStream would then drop a job without telling its caller.
	q.workers, err = q.consumer(ctx, q.jobsName(), jetstream.ConsumerConfig{
		Durable: workersConsumer, AckWait: q.lease, MaxAckPending: -1, MaxWaiting: maxWorkers,
	})
	return err
}

func (q *queue) consumer(ctx context.Context, stream string, c jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	found, err := q.js.Consumer(ctx, stream, c.Durable)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return q.js.CreateConsumer(ctx, stream, c)
	}
	return found, err
}

// repair makes again what the servers have lost.
func (q *queue) repair(ctx context.Context) error {
	scratch := *q
	return scratch.declare(ctx)
}

// pullWait is how long a request for messages lasts. One that a server has lost is replaced soon after.
func (q *queue) pullWait() time.Duration { return min(time.Second, q.lease/4) }

// publish stores a message, whose body is inside it or already in the object store.
func (q *queue) publish(ctx context.Context, subject string, m message, opts ...jetstream.PublishOpt) error {
	msg := m.marshal(subject)
	return q.retryWithin(ctx, requestTimeout, share{q.link.publishes, int64(len(msg.Data) + headerRoom)}, func(ctx context.Context) error {
		_, err := q.js.PublishMsg(ctx, msg, opts...)
		return err
	})
}

// purge removes messages if it can. MaxAge takes the rest.
func (q *queue) purge(ctx context.Context, s jetstream.Stream, kind string, id jobID) {
	_ = q.retry(ctx, func(ctx context.Context) error {
		return s.Purge(ctx, jetstream.WithPurgeSubject(q.subject(kind, id)))
	})
}
