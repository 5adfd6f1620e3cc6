package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// pullBytes is a window, and room for the subject and headers of a message that fills one.
const pullBytes = window + 16<<10

// puller asks a consumer for messages, at most a window of bytes at a time. One goroutine uses it.
type puller struct {
	nc       *nats.Conn
	consumer jetstream.Consumer
	stop     context.Context // ends when no further pull will be made
	flowing  bool            // the last pull got a message
}

// pull asks once for up to n messages, and passes each to take. The request lasts for wait, or until ctx ends.
func (p *puller) pull(ctx context.Context, n int, wait time.Duration, take func(jetstream.Msg)) error {
	opts := []jetstream.FetchOpt{jetstream.FetchMaxWait(wait)}
	if ctx.Done() != nil {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		opts[0] = jetstream.FetchContext(ctx)
	}
	// Older releases put more than a window in one message, which a pull with a byte limit never gets. So a pull that got
	// nothing is followed by one for a single message of any size.
	if p.flowing {
		opts = append(opts, jetstream.FetchMaxBytes(pullBytes))
	} else {
		n = 1
	}
	if most := p.consumer.CachedInfo().Config.MaxRequestBatch; most > 0 {
		n = min(n, most)
	}
	p.flowing = false
	start := time.Now()
	batch, err := p.consumer.Fetch(n, opts...)
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		p.flowing = true
		take(msg)
	}
	if errors.Is(batch.Error(), context.DeadlineExceeded) || time.Since(start) > wait+wait/2 {
		p.awaitLateMessages()
	}
	return pullError(batch.Error())
}

// awaitLateMessages follows a pull whose end never arrived. Its messages may still be on their way over a slow link, and the
// next pull must not add to them. A ping's answer comes behind them.
func (p *puller) awaitLateMessages() {
	if p.nc.IsConnected() {
		ctx, cancel := context.WithTimeout(p.stop, patience)
		defer cancel()
		_ = p.nc.FlushWithContext(ctx)
	}
}

// pullError marks the error of a pull that the server will refuse every time. err may be nil.
func pullError(err error) error {
	// nats.go has no value for the errors about a consumer's limits.
	if errors.Is(err, jetstream.ErrBadRequest) || err != nil && strings.Contains(err.Error(), "Exceeded MaxRequest") {
		return permanent{fmt.Errorf("the server refuses to deliver messages (check the consumer's limits): %w", err)}
	}
	return err
}
