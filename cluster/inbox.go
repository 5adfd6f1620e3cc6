package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	resultsPerPull = 256
	// maxSilence is how many audits, a lease apart, a last try may go unheard of before it counts as dead.
	maxSilence = 3
)

func (c *caller) declareInbox(ctx context.Context) (jetstream.Consumer, error) {
	return c.consumer(ctx, c.resultsName(), jetstream.ConsumerConfig{
		Durable: c.id, FilterSubject: c.subject(kindResult, c.all()),
		AckWait: min(c.lease, requestTimeout), MaxAckPending: -1, InactiveThreshold: 2 * c.lease,
	})
}

func (c *caller) repairInbox(ctx context.Context) error {
	if err := c.repair(ctx); err != nil {
		return err
	}
	_, err := c.declareInbox(ctx)
	return err
}

// receive hands results to their calls until the client closes.
func (c *caller) receive() {
	for c.open.Err() == nil {
		err := c.pull(c.open, c.inbox, resultsPerPull, requestTimeout, c.deliver)
		if err == nil {
			continue
		}
		pause(c.open, retryPause)
		if !isPermanent(err) {
			err = c.retry(c.open, c.repairInbox)
		}
		if isPermanent(err) || errors.Is(err, nats.ErrConnectionClosed) {
			c.mu.Lock()
			for _, p := range c.pending {
				p.settle(message{}, fmt.Errorf("waiting for the result: %w", err))
			}
			c.mu.Unlock()
		}
	}
}

// deliver gives a job's first result to its call, and drops any other.
func (c *caller) deliver(msg *nats.Msg) {
	id, _ := parseID(msg.Subject)
	result, err := parseMessage(id, msg.Header, msg.Data)
	if err != nil {
		err = fmt.Errorf("the result: %w", err)
	}
	c.mu.Lock()
	p := c.pending[id]
	if p != nil {
		p.settle(result, err)
	}
	orphan := result.object != "" && (p == nil || p.result.object != result.object)
	c.mu.Unlock()
	if orphan {
		c.goroutines.Go(func() { c.discard(c.tidying, result.object) })
	}
	_ = msg.Ack()
}

// answer tells a worker whether a job is still wanted.
func (c *caller) answer(msg *nats.Msg) {
	id, _ := parseID(msg.Subject)
	answer := answerNo
	c.mu.Lock()
	if p := c.pending[id]; p != nil && !p.settled {
		answer, p.silence = answerYes, 0
		p.lastTry = p.lastTry || string(msg.Data) == askLastTry
	}
	c.mu.Unlock()
	_ = msg.Respond([]byte(answer))
}

// watch looks, once a lease, for calls that nothing would ever answer.
func (c *caller) watch() {
	for pause(c.open, c.lease); c.open.Err() == nil; pause(c.open, c.lease) {
		_ = c.retry(c.open, c.audit)
	}
}

// audit finds the jobs that the servers no longer have, because they lost their data or a worker took this client
// for gone, and those whose last try has died with no worker left to say so.
func (c *caller) audit(ctx context.Context) error {
	c.mu.Lock()
	waiting := maps.Clone(c.pending)
	maps.DeleteFunc(waiting, func(_ jobID, p *pending) bool { return !p.stored || p.settled })
	c.mu.Unlock()
	if len(waiting) == 0 {
		return nil
	}
	// In this order: a job is removed only after its result is stored, and that only after it is delivered.
	jobs, err := c.subjects(ctx, c.jobsName(), kindJob)
	if err != nil {
		return err
	}
	results, err := c.subjects(ctx, c.resultsName(), kindResult)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range waiting {
		switch p.silence++; {
		case results[c.subject(kindResult, id)] > 0:
		case jobs[c.subject(kindJob, id)] == 0:
			p.settle(message{}, errVanished)
		case p.lastTry && p.silence > maxSilence:
			p.settle(message{}, fmt.Errorf("%w: the job lost its worker on its last try", ErrSetAside))
		}
	}
	return nil
}

// subjects counts this client's messages in a stream.
func (c *caller) subjects(ctx context.Context, name, kind string) (map[string]uint64, error) {
	s, err := c.js.Stream(ctx, name) // a handle of its own, since Info writes to it
	if err != nil {
		return nil, errors.Join(err, c.repairInbox(ctx))
	}
	info, err := s.Info(ctx, jetstream.WithSubjectFilter(c.subject(kind, c.all())))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// sweep removes what a closed client has in the streams, with the objects of results that it never read.
func (c *caller) sweep() {
	ctx := c.tidying
	if !c.nc.IsConnected() {
		return
	}
	c.purge(ctx, c.jobs, kindJob, c.all())
	unread, _ := c.subjects(ctx, c.resultsName(), kindResult)
	for subject := range unread {
		if msg, err := c.results.GetLastMsgForSubject(ctx, subject); err == nil {
			id, _ := parseID(subject)
			result, _ := parseMessage(id, msg.Header, nil)
			c.discard(ctx, result.object)
		}
	}
	_ = c.js.DeleteConsumer(ctx, c.resultsName(), c.id)
	_ = c.results.Purge(ctx, jetstream.WithPurgeSubject(c.subject("*", c.all())))
}
