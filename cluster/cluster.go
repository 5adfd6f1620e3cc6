// Package cluster spreads the items of a sched.Pipeline over many machines, through the message queue NATS JetStream.
//
// Each worker calls [Serve] with its pipeline and a name. A [Client] for that name has the pipeline's Do and Map, and sends each
// item to a worker as a job:
//
//	err := cluster.Serve(ctx, nc, "embed", pipeline) // on each machine with a GPU
//
//	client, err := cluster.NewClient[string, []float32](ctx, nc, "embed") // anywhere else
//	...
//	vector, err := client.Do(ctx, "some text")
//
// Both use your NATS connection nc, with its credentials and TLS, and leave it open. Whichever comes first creates the name's
// JetStream streams.
//
// A job runs at least once, and may run again, so its side effects must be safe to repeat. Its caller gets exactly one result. A
// task's failure is a result too: it arrives as a *sched.TaskError, with the task's name, the cause's text and a panic's stack.
// errors.Is still finds gpu.ErrOutOfMemory, gpu.ErrClosed, context.Canceled, context.DeadlineExceeded, the errors of sched and
// those of this package in it, but not the program's own. The manual's page docs/cluster.md has more.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Errors to test for with errors.Is.
var (
	// ErrSetAside is the error of a job that used up its [Tries].
	ErrSetAside = errors.New("set aside")
	// ErrTooLarge is the error of a job whose input or output is above [MaxBytes].
	ErrTooLarge = errors.New("too large")
	// ErrMalformed is the error of a job whose message or result cannot be read, as when the client and the worker
	// differ in their types, their [Codec] or the version of the format, or when the servers keep damaging a payload.
	ErrMalformed = errors.New("malformed message")
)

// Option configures [Serve] or [NewClient]. Each ignores the options that are only for the other, so one list can
// serve both.
//
// [Replicas], [Lease], [MaxAge] and [Storage] belong to the name, and are fixed by whoever uses it first. Later workers and
// clients may leave them out, and are refused if they ask for another value.
type Option func(*config) error

type config struct {
	settings                  // zero where no option was given
	tries, inFlight, maxBytes int
	codec                     codec
}

// settings are what all users of a name share.
type settings struct {
	replicas      int
	lease, maxAge time.Duration
	storage       int64 // zero for no limit
}

var defaults = settings{replicas: 1, lease: 15 * time.Second, maxAge: 24 * time.Hour}

func (s settings) or(other settings) settings {
	return settings{cmp.Or(s.replicas, other.replicas), cmp.Or(s.lease, other.lease), cmp.Or(s.maxAge, other.maxAge), cmp.Or(s.storage, other.storage)}
}

func (s settings) String() string {
	text := fmt.Sprintf("Replicas(%d), Lease(%v), MaxAge(%v)", s.replicas, s.lease, s.maxAge)
	if s.storage > 0 {
		text += fmt.Sprintf(", Storage(%d)", s.storage)
	}
	return text
}

func configure(opts []Option) (config, error) {
	c := config{tries: 4, inFlight: 64, maxBytes: 64 << 20}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("an option is nil")
		}
		if err := opt(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}

func set[T cmp.Ordered](field *T, option string, v, lo, hi T) error {
	if v < lo || v > hi {
		return fmt.Errorf("%s is from %v to %v, not %v", option, lo, hi, v)
	}
	*field = v
	return nil
}

// Replicas sets how many servers keep each job, result and payload, from 1 (the default) to 5. With 3, any one
// server can be lost.
func Replicas(n int) Option {
	return func(c *config) error { return set(&c.replicas, "Replicas", n, 1, 5) }
}

// Lease sets how long a worker may be silent before its jobs go to another, from a second to an hour. The default
// is 15 seconds. It does not limit a job, whose worker renews the lease. A client that is silent for two leases
// counts as gone.
func Lease(d time.Duration) Option {
	return func(c *config) error { return set(&c.lease, "Lease", d, time.Second, time.Hour) }
}

// MaxAge sets how long the servers keep anything that a dead process left behind, from a second to a year. The
// default is 24 hours. It is also the latest deadline of a job.
func MaxAge(d time.Duration) Option {
	return func(c *config) error { return set(&c.maxAge, "MaxAge", d, time.Second, 365*24*time.Hour) }
}

// Storage sets the most bytes that the servers keep in each of the name's three streams: its jobs, its results, and the
// payloads that are too large for a message. It is from 1 MiB to 1 PiB. By default there is no limit, but some accounts
// require one. A full stream drops nothing: a job or a result waits for room, for about 30 seconds. An input
// stays until its result has arrived, so leave room for all the inputs in flight and their outputs.
func Storage(bytes int64) Option {
	return func(c *config) error { return set(&c.storage, "Storage", bytes, 1<<20, 1<<50) }
}

// Tries sets, for a worker, how often a job may start without giving a result, from 1 to 100. The default is 4.
// After that its caller gets [ErrSetAside]. A last try that is not the first has its worker to itself, so that no
// job is set aside for sharing workers with one that kills them. A task's error is a result, and is not retried.
func Tries(n int) Option {
	return func(c *config) error { return set(&c.tries, "Tries", n, 1, 100) }
}

// InFlight sets, for a client, how many of its jobs may be queued or running, from 1 to 65,536. The default is 64.
// More calls wait. To keep all workers busy, give it about twice the sum of their slots.
func InFlight(n int) Option {
	return func(c *config) error { return set(&c.inFlight, "InFlight", n, 1, 1<<16) }
}

// MaxBytes sets the largest encoded input or output that a worker or a client sends or reads, from 1 byte to
// 1 GiB. The default is 64 MiB. A job with a larger one fails with [ErrTooLarge].
func MaxBytes(n int) Option {
	return func(c *config) error { return set(&c.maxBytes, "MaxBytes", n, 1, 1<<30) }
}

// Codec sets how inputs and outputs become bytes, as in Codec(json.Marshal, json.Unmarshal). Workers and clients
// must agree on it.
//
// By default a []byte travels as it is, and any other type by encoding/gob, which keeps NaNs, infinities and
// 64-bit integers. Gob leaves out unexported fields, and does not tell empty from nil, nor in a field -0 from 0
// or a pointer to zero from nil.
func Codec(marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Option {
	return func(c *config) error {
		if marshal == nil || unmarshal == nil {
			return errors.New("a function of the Codec is nil")
		}
		c.codec = codec{marshal, unmarshal}
		return nil
	}
}
