package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/sched"
)

var errPipelineClosed = fmt.Errorf("the pipeline is %w", gpu.ErrClosed)

// Serve runs the jobs of a name on p. A name is 1 to 64 ASCII letters, digits, '-' and '_'. Any number of workers
// may serve it, and each takes a job only when it has a free slot. Tasks' contexts carry the values of ctx and the
// deadline of the job, and are cancelled when the job's caller leaves.
//
// When ctx ends Serve drains: it takes no more jobs, finishes those that it has, and returns nil. To stop sooner,
// close p. If p is closed or loses a device, or nc is closed, Serve cancels its jobs, hands them back for other
// workers, and returns an error that matches gpu.ErrClosed, gpu.ErrDeviceLost or nats.ErrConnectionClosed.
func Serve[I, O any](ctx context.Context, nc *nats.Conn, name string, p *sched.Pipeline[I, O], opts ...Option) error {
	if p == nil {
		return errors.New("cluster.Serve: the pipeline is nil")
	}
	q, err := openQueue(ctx, nc, name, opts)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil // there is nothing to drain
		}
		return fmt.Errorf("cluster.Serve: %w", err)
	}
	w := &worker[I, O]{
		queue: q, pipeline: p, taken: make(chan struct{}, p.Slots()), turns: semaphore.NewWeighted(int64(p.Slots())),
	}
	var stop context.CancelFunc
	w.healthy, w.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	w.pulling, stop = context.WithCancel(w.healthy)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	watching := make(chan struct{})
	go func() {
		defer close(watching)
		for range p.Map(w.healthy, nil) { // with no items, it ends when p closes
		}
		w.fail(errPipelineClosed)
	}()
	for w.pulling.Err() == nil {
		w.takeJobs()
	}
	w.running.Wait()
	err = context.Cause(w.healthy)
	w.fail(nil)
	<-watching
	_ = nc.FlushTimeout(requestTimeout) // so that the last acknowledgements leave before the process does
	if err != nil {
		return fmt.Errorf("cluster.Serve: %w", err)
	}
	return nil
}

// worker is one call of Serve.
type worker[I, O any] struct {
	*queue
	pipeline *sched.Pipeline[I, O]
	healthy  context.Context // ends when the worker can run nothing more
	fail     context.CancelCauseFunc
	pulling  context.Context     // ends then too, or when it drains
	taken    chan struct{}       // a token for each job that it has, or has asked for
	turns    *semaphore.Weighted // a job takes one, or all to run alone
	held     sync.Map            // the subjects of the jobs that it has
	running  sync.WaitGroup
}

// reserve waits for a free slot, and takes all that are free.
func (w *worker[I, O]) reserve() (n int) {
	select {
	case w.taken <- struct{}{}:
	case <-w.pulling.Done():
		return 0
	}
	for n = 1; ; n++ {
		select {
		case w.taken <- struct{}{}:
		default:
			return n
		}
	}
}

// takeJobs asks once for as many jobs as there are free slots, and starts them as they come. It always waits for the
// request to end, since a job sent to a cancelled one would be stuck for a lease.
func (w *worker[I, O]) takeJobs() {
	free := w.reserve()
	var unwanted []*nats.Msg
	defer func() {
		for range free {
			<-w.taken
		}
		for _, msg := range unwanted { // only now, or the same request would get them again
			w.running.Go(func() { w.handBack(msg, firstTry(msg)) })
		}
	}()
	switch {
	case w.pulling.Err() != nil:
		return
	case w.nc.IsClosed():
		w.fail(nats.ErrConnectionClosed)
		return
	case !w.nc.IsConnected():
		pause(w.pulling, retryPause)
		return
	}
	err := w.pull(context.Background(), w.workers, free, w.pullWait(), func(msg *nats.Msg) {
		if w.pulling.Err() != nil {
			unwanted = append(unwanted, msg)
		} else if w.start(msg) {
			free--
		}
	})
	if err != nil && !isPermanent(err) {
		pause(w.pulling, retryPause)
		err = w.retry(w.pulling, w.repair)
	}
	if isPermanent(err) && w.pulling.Err() == nil {
		w.fail(err)
	}
}

// firstTry returns 1 for a job's first delivery, which counts as a try without being written down, and else 0.
func firstTry(msg *nats.Msg) int {
	if meta, err := msg.Metadata(); err == nil && meta.NumDelivered == 1 {
		return 1
	}
	return 0
}

// handBack returns a job to the queue. unused is the number of a try that has been counted and never started, or zero.
// If either message is lost, that try still counts, or the job comes again when its lease runs out.
func (w *worker[I, O]) handBack(msg *nats.Msg, unused int) {
	if id, ok := parseID(msg.Subject); ok && unused > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		_ = w.writeTries(ctx, id, unused-1)
	}
	_ = msg.Nak()
}

func (w *worker[I, O]) writeTries(ctx context.Context, id jobID, tries int) error {
	_, err := w.js.Publish(ctx, w.subject(kindTries, id), []byte(strconv.Itoa(tries)))
	return err
}

// start reports whether the message now has a slot.
func (w *worker[I, O]) start(msg *nats.Msg) bool {
	id, ok := parseID(msg.Subject)
	if !ok {
		_ = msg.Respond([]byte("+TERM braid: the subject names no caller"))
		return false
	}
	if _, again := w.held.LoadOrStore(id, nil); again {
		return false // its lease ran out during an outage, and it is still running here
	}
	w.running.Go(func() {
		j := &job[I, O]{worker: w, id: id, msg: msg, unusedTry: firstTry(msg)}
		settled := j.handle()
		w.held.Delete(id)
		if settled {
			_ = msg.Ack() // if it is lost, the lease runs out and the job comes again
		} else {
			w.handBack(msg, j.unusedTry)
		}
		<-w.taken
	})
	return true
}

// runItem is the pipeline's Do, except that even a cancelled item is waited for, since it still fills a slot. It
// fails the worker if the fault is the worker's.
func (w *worker[I, O]) runItem(ctx context.Context, in I) (O, error) {
	item := make(chan I, 1)
	item <- in
	close(item)
	r, ran := <-w.pipeline.Map(ctx, item)
	if !ran {
		if r.Err = ctx.Err(); r.Err == nil {
			r.Err = errPipelineClosed
		}
	}
	if errors.Is(r.Err, gpu.ErrDeviceLost) {
		w.fail(r.Err)
	} else if r.Err != nil {
		// A task can meet gpu.ErrClosed in many ways, so ask the pipeline: only a closed one has a result for no item.
		if refusal, closed := <-w.pipeline.Map(ctx, item); closed && errors.Is(refusal.Err, gpu.ErrClosed) {
			w.fail(errPipelineClosed)
		}
	}
	return r.Out, r.Err
}
