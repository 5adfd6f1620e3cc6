package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var errCallerGone = errors.New("the job's caller has gone")

// job is one delivery of a job to a worker.
type job[I, O any] struct {
	*worker[I, O]
	id       jobID
	msg      *nats.Msg
	input    message
	repeated bool // it has been delivered before
	lastTry  atomic.Bool
	// unusedTry is the number of this try from when it counts until the job starts, and else zero.
	unusedTry int
}

// handle reports whether the job is settled: its result is stored, or nobody wants one. If not, it must go back.
func (j *job[I, O]) handle() (settled bool) {
	base := context.WithoutCancel(j.healthy)
	wanted, abandon := context.WithCancelCause(base)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer abandon(nil)
	held, release := context.WithCancel(base)
	defer release()
	j.every(held, &helpers, func() { _ = j.msg.InProgress() })
	j.every(wanted, &helpers, func() {
		if j.callerGone(wanted) {
			abandon(errCallerGone)
		}
	})

	result, err := j.run(wanted, abandon)
	if err != nil {
		if wanted.Err() == nil && (j.healthy.Err() != nil || errors.Is(err, errHandBack)) {
			return false
		}
		result = encodeFailure(err)
	}
	j.unusedTry = 0 // a job whose result cannot be stored must not come round for ever

	// A worker that is stopping does not wait for ever for a server that is away.
	ctx, cancel := withGrace(base, j.pulling, j.grace())
	defer cancel()
	if wanted.Err() == nil && !j.store(ctx, wanted, result) && wanted.Err() == nil {
		pause(j.pulling, j.pullWait()) // or a refusal would use up the job's tries at once
		return false
	}
	if wanted.Err() != nil {
		j.discard(ctx, j.input.object)
	}
	if j.repeated {
		j.purge(ctx, j.results, kindTries, j.id)
	}
	return true
}

func (j *job[I, O]) grace() time.Duration { return max(j.lease, 5*time.Second) }

// every calls fn several times in each lease, until ctx ends.
func (j *job[I, O]) every(ctx context.Context, owner *sync.WaitGroup, fn func()) {
	owner.Go(func() {
		for pause(ctx, j.pullWait()); ctx.Err() == nil; pause(ctx, j.pullWait()) {
			fn()
		}
	})
}

// errHandBack marks a failure that says nothing about the job.
var errHandBack = errors.New("handed back")

// run returns the job's encoded output.
func (j *job[I, O]) run(wanted context.Context, abandon context.CancelCauseFunc) (_ message, err error) {
	if j.input, err = parseMessage(j.id, j.msg.Header, j.msg.Data); err != nil {
		return message{}, err
	}
	j.repeated = firstTry(j.msg) == 0
	if j.callerGone(wanted) {
		abandon(errCallerGone)
		return message{}, errCallerGone
	}
	ctx, cancel := context.WithCancel(wanted)
	defer cancel()
	defer context.AfterFunc(j.healthy, cancel)()
	if !j.input.deadline.IsZero() {
		ctx, cancel = context.WithDeadline(ctx, j.input.deadline)
		defer cancel()
	}

	endTurn, err := j.awaitTurn(ctx)
	if err != nil {
		return message{}, err
	}
	defer endTurn()
	if err := j.prepare(ctx, func(ctx context.Context) error { return j.load(ctx, &j.input) }); err != nil {
		return message{}, fmt.Errorf("the input: %w", err)
	}
	if j.unusedTry == j.tries { // only now, since until here the job may still be handed back with its try
		j.lastTry.Store(true)
		j.callerGone(ctx) // tells the caller, who may be the only one left to notice how it ends
	}
	j.unusedTry = 0
	in, err := decode[I](&j.config, j.input)
	if err != nil {
		return message{}, fmt.Errorf("the input: %w", err)
	}
	out, err := j.runItem(ctx, in)
	if err != nil {
		return message{}, err
	}
	result, err := encode(&j.config, out)
	if err != nil {
		return message{}, fmt.Errorf("the output: %w", err)
	}
	return result, nil
}

// prepare calls fn, which needs the servers. If they stay away while the worker drains, the job is handed back.
func (j *job[I, O]) prepare(ctx context.Context, fn func(context.Context) error) error {
	limited, cancel := withGrace(ctx, j.pulling, j.grace())
	defer cancel()
	err := fn(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return errHandBack
	}
	return err
}

// awaitTurn waits until the job may run, and counts the try.
//
// JetStream's count of deliveries is no count of tries: it includes those that an outage swallowed, and those that
// were handed back unstarted. So each start after the first delivery is written down, and so is a first delivery that did
// not start.
func (j *job[I, O]) awaitTurn(ctx context.Context) (end func(), err error) {
	try, weight := 1, int64(1)
	subject := j.subject(kindTries, j.id)
	persist := func(fn func(context.Context) error) error {
		return j.prepare(ctx, func(ctx context.Context) error { return j.retry(ctx, fn) })
	}
	if j.repeated {
		err := persist(func(ctx context.Context) error {
			try = 2
			last, err := j.results.GetLastMsgForSubject(ctx, subject)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return nil
			}
			if err == nil {
				if n, err := strconv.ParseUint(string(last.Data), 10, 16); err == nil {
					try = int(n) + 1
				}
			}
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case try > j.tries:
			return nil, fmt.Errorf("%w: the job lost its worker on each of %d tries", ErrSetAside, try-1)
		case try == j.tries && try > 1:
			weight = int64(j.pipeline.Slots())
		}
	}
	if err := j.turns.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	if err = j.healthy.Err(); err == nil && j.repeated {
		j.unusedTry = try
		err = persist(func(ctx context.Context) error { return j.writeTries(ctx, j.id, try) })
	}
	if err != nil {
		j.turns.Release(weight)
		return nil, err
	}
	return func() { j.turns.Release(weight) }, nil
}

// callerGone asks the caller whether it still waits. One that cannot be reached may only be reconnecting, and has
// gone when the servers have dropped its consumer. In doubt the job runs.
func (j *job[I, O]) callerGone(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, j.pullWait())
	defer cancel()
	var ask []byte
	if j.lastTry.Load() {
		ask = []byte(askLastTry)
	}
	answer, err := j.nc.RequestWithContext(ctx, j.subject(kindCaller, j.id), ask)
	if err == nil {
		return string(answer.Data) == answerNo
	}
	if errors.Is(err, nats.ErrNoResponders) {
		_, err = j.js.Consumer(ctx, j.resultsName(), j.id.client)
	}
	return errors.Is(err, jetstream.ErrConsumerNotFound)
}

// store reports whether the result, or else the reason why it does not fit, is safe on the servers.
func (j *job[I, O]) store(ctx, wanted context.Context, result message) bool {
	if err := j.stow(ctx, wanted, j.id, &result); err != nil || wanted.Err() != nil {
		if j.discard(ctx, result.object); wanted.Err() != nil || ctx.Err() != nil {
			return false
		}
		result = encodeFailure(fmt.Errorf("the output: %w", err))
	}
	// After a failure the object stays, since the result may have been stored all the same.
	return j.publish(ctx, j.subject(kindResult, j.id), result) == nil
}
