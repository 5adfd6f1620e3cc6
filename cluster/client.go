package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/flow"
	"github.com/braid/braid/sched"
)

const (
	closeGrace = 3 * time.Second // how long Close tries to clean up on the servers
	maxSends   = 5               // of a job that they keep losing or damaging
)

var (
	errClientClosed = fmt.Errorf("the client is %w", gpu.ErrClosed)
	errVanished     = errors.New("the job keeps vanishing from the servers")
)

// Client sends jobs to the workers that serve a name. Any goroutine may call its methods.
type Client[I, O any] struct {
	caller *caller
}

// NewClient returns a client for a name, whether or not a worker serves it yet. I and O must match the workers'.
// ctx limits only this call.
func NewClient[I, O any](ctx context.Context, nc *nats.Conn, name string, opts ...Option) (*Client[I, O], error) {
	q, err := openQueue(ctx, nc, name, opts)
	if err != nil {
		return nil, fmt.Errorf("cluster.NewClient: %w", err)
	}
	c, err := newCaller(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("cluster.NewClient: %w", err)
	}
	return &Client[I, O]{c}, nil
}

// Do runs an item on some worker, and returns its output. It waits for a worker, and through outages, until ctx
// ends or [MaxAge] has passed.
//
// The deadline of ctx goes with the job, but its values do not. If ctx ends first Do returns at once, and the job
// is withdrawn, or cancelled if it runs. An input of type []byte may be read for a moment longer.
func (c *Client[I, O]) Do(ctx context.Context, in I) (out O, err error) {
	job, err := encode(&c.caller.config, in)
	if err != nil {
		return out, fmt.Errorf("the input: %w", err)
	}
	result, err := c.caller.call(ctx, job)
	if err != nil {
		return out, err
	}
	if out, err = decode[O](&c.caller.config, result); err != nil {
		return out, fmt.Errorf("the output: %w", err)
	}
	return out, nil
}

// Map runs each item from in, and sends its result, which may be an error. It takes at most twice [InFlight] items
// ahead of the receiver, so a slow receiver holds the sender back.
//
// The channel is closed once in is closed, ctx has ended or the client is closed, and the items taken have their
// results. In the last two cases Map stops waiting for the workers and the receiver, and drops the results for which
// the channel has no room. On a client that is closed already it sends one result, with that error.
func (c *Client[I, O]) Map(ctx context.Context, in <-chan I, opts ...sched.MapOption) <-chan sched.Result[I, O] {
	return flow.Map(ctx, flow.Stage[I, sched.Result[I, O]]{
		Width: c.caller.inFlight, Closing: c.caller.open.Done(), Refusal: sched.Result[I, O]{Err: errClientClosed},
		Do: func(item I) sched.Result[I, O] {
			out, err := c.Do(ctx, item)
			return sched.Result[I, O]{In: item, Out: out, Err: err}
		},
	}, in, opts)
}

// Close withdraws the jobs in flight. Their calls, and later ones, fail with gpu.ErrClosed. It spends a few seconds
// at most on removing what the client has on the servers, and leaves the connection open.
func (c *Client[I, O]) Close() error {
	if c != nil {
		c.caller.close()
	}
	return nil
}

// caller is a client apart from its types.
type caller struct {
	*queue
	id         string
	inbox      jetstream.Consumer // of its results. That it exists tells workers that the client does
	questions  *nats.Subscription
	open       context.Context // ends with Close
	stop       context.CancelFunc
	tidying    context.Context // ends a little later
	places     chan struct{}   // a token for each job in flight
	goroutines sync.WaitGroup
	close      func()

	mu      sync.Mutex // guards these and the fields of what is pending. Close holds it to end open
	sent    uint64
	pending map[jobID]*pending
}

// pending is a job that has been sent, or is being.
type pending struct {
	done    chan struct{} // closed when result or err is set
	result  message
	err     error
	settled bool
	stored  bool // the servers have had the job
	lastTry bool
	silence int // audits since a worker last asked about it
}

func (p *pending) settle(result message, err error) {
	if !p.settled {
		p.settled, p.result, p.err = true, result, err
		close(p.done)
	}
}

func newCaller(ctx context.Context, q *queue) (_ *caller, err error) {
	c := &caller{queue: q, id: rand.Text(), places: make(chan struct{}, q.inFlight), pending: map[jobID]*pending{}}
	err = q.retry(ctx, func(ctx context.Context) (err error) {
		if c.inbox, err = c.declareInbox(ctx); hasCode(err, codeConsumerLimit) {
			return permanent{fmt.Errorf("%q has as many clients as the server allows, so close some or share one: %w", q.name, err)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.questions, err = q.nc.Subscribe(q.subject(kindCaller, c.all()), c.answer); err != nil {
		return nil, err
	}
	var stopTidying context.CancelFunc
	c.open, c.stop = context.WithCancel(context.Background())
	c.tidying, stopTidying = withGrace(context.Background(), c.open, closeGrace)
	c.close = sync.OnceFunc(func() {
		defer stopTidying()
		c.shutDown()
	})
	c.goroutines.Go(c.receive)
	c.goroutines.Go(c.watch)
	return c, nil
}

func (c *caller) all() jobID { return jobID{c.id, "*"} }

func (c *caller) shutDown() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.goroutines.Wait()
	_ = c.questions.Unsubscribe()
	c.sweep()
}

// call returns the output of a job, with its body. The exchange has a goroutine of its own, which cleans up after
// the caller has left.
func (c *caller) call(parent context.Context, job message) (message, error) {
	ctx, cancel := context.WithTimeout(parent, c.maxAge)
	defer cancel()
	job.deadline, _ = ctx.Deadline()
	select {
	case c.places <- struct{}{}:
	case <-ctx.Done():
		return message{}, core.ContextError(ctx)
	case <-c.open.Done():
		return message{}, errClientClosed
	}
	outcome := &pending{done: make(chan struct{})}
	c.mu.Lock()
	if c.open.Err() == nil && ctx.Err() == nil {
		c.goroutines.Go(func() {
			defer func() { <-c.places }()
			for sends := 1; !outcome.settled; sends++ {
				c.exchange(ctx, job, func(result message, err error) {
					if !lostOnTheWay(err) || sends == maxSends {
						outcome.settle(result, err)
					}
				})
			}
		})
	} else {
		<-c.places
	}
	c.mu.Unlock()
	select {
	case <-outcome.done:
		if outcome.err == nil || ctx.Err() == nil {
			return outcome.result, outcome.err
		}
	case <-ctx.Done():
	case <-c.open.Done():
		return message{}, errClientClosed
	}
	return message{}, core.ContextError(ctx)
}

// lostOnTheWay reports whether the servers failed to keep a job or its result. A task's error never says so, even if
// it came from a client that the task uses.
func lostOnTheWay(err error) bool {
	_, ofTask := errors.AsType[*sched.TaskError](err)
	return !ofTask && (errors.Is(err, errVanished) || errors.Is(err, errDamaged))
}

// exchange sends a job once, reports how that ended, and then removes what the job has left on the servers.
func (c *caller) exchange(ctx context.Context, job message, report func(message, error)) {
	p := &pending{done: make(chan struct{})}
	c.mu.Lock()
	c.sent++
	id := jobID{c.id, strconv.FormatUint(c.sent, 10)}
	c.pending[id] = p
	c.mu.Unlock()

	result, err := c.await(ctx, id, &job, p)
	c.mu.Lock()
	delete(c.pending, id) // from here on, a result for it counts as a duplicate
	answered := p.settled && p.err == nil
	c.mu.Unlock()
	report(result, err)

	if !answered && c.open.Err() == nil { // else one purge takes them all
		c.purge(c.tidying, c.jobs, kindJob, id)
	}
	c.discard(c.tidying, job.object)
	c.discard(c.tidying, p.result.object)
}

func (c *caller) await(ctx context.Context, id jobID, job *message, p *pending) (message, error) {
	upload, cancel := withGrace(c.tidying, ctx, closeGrace)
	err := c.stow(upload, ctx, id, job)
	cancel()
	if err == nil {
		// The id lets the servers drop a second copy, when only the answer to the first was lost.
		err = c.publish(ctx, c.subject(kindJob, id), *job, jetstream.WithMsgID(id.String()))
	}
	if err != nil {
		return message{}, fmt.Errorf("sending the job: %w", err)
	}
	c.mu.Lock()
	p.stored = true
	c.mu.Unlock()
	select {
	case <-p.done:
	case <-ctx.Done():
		return message{}, ctx.Err()
	}
	if p.err != nil {
		return message{}, p.err
	}
	result := p.result
	if err := c.load(ctx, &result); err != nil {
		return message{}, fmt.Errorf("the output: %w", err)
	}
	if result.encoding == encodingFailure {
		return message{}, decodeFailure(result.body)
	}
	return result, nil
}
