package sched

import (
	"context"

	"github.com/braid/braid/internal/flow"
)

// MapOption configures [Pipeline.Map].
type MapOption func(*flow.Config)

// InOrder delivers results in the order of their items, rather than as they finish.
func InOrder() MapOption { return func(c *flow.Config) { c.InOrder = true } }

// Map runs each item from in, and sends its result, which may be an error. It takes at most two items for each
// slot ahead of the receiver, so a slow receiver holds the sender back.
//
// The channel is closed once in is closed, ctx has ended or the pipeline is closed, and nothing of the items
// taken runs any more. In the last two cases Map stops waiting for the receiver, and drops the results for which
// the channel has no room. On a pipeline that is closed already it sends one result, with that error. After the
// scheduler's Shutdown has begun, Map takes no more items, and closes the channel once it has sent the rest.
func (p *Pipeline[I, O]) Map(ctx context.Context, in <-chan I, opts ...MapOption) <-chan Result[I, O] {
	runs, ended := &p.scheduler.runs, make(chan struct{})
	runs.countMap(+1)
	return flow.Map(ctx, flow.Stage[I, Result[I, O]]{
		Width: len(p.slots), Closing: p.closing, Draining: p.scheduler.refusing(ctx, ended), Refusal: Result[I, O]{Err: errPipelineClosed},
		Do: func(item I) Result[I, O] {
			out, err := p.do(ctx, item, nil)
			return Result[I, O]{item, out, err}
		},
		Ended: func() {
			close(ended)
			runs.countMap(-1)
		},
	}, in, opts)
}

// refusing returns a channel that is closed when Shutdown refuses the work of ctx, unless giveUp closes first.
func (s *Scheduler) refusing(ctx context.Context, giveUp <-chan struct{}) <-chan struct{} {
	waiting := s.waitingRunOf(ctx)
	if waiting == nil {
		return s.runs.draining
	}
	both := make(chan struct{})
	go func() {
		for _, c := range []<-chan struct{}{waiting.Done(), s.runs.draining} {
			select {
			case <-c:
			case <-giveUp:
				return
			}
		}
		close(both)
	}()
	return both
}
