package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/braid/braid/internal/core"
)

const (
	requestTimeout = 2 * time.Second // of a first attempt; later ones get up to eight times that
	retryPause     = 100 * time.Millisecond
	// patience is how long a request may keep failing while the connection is up. It outlasts an election.
	patience = 30 * time.Second
)

// permanent marks an error that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// JetStream's codes for troubles that pass, though their status does not say so.
const (
	codeStreamOffline   jetstream.ErrorCode = 10118
	codeConsumerOffline jetstream.ErrorCode = 10119
	codeStillStoring    jetstream.ErrorCode = 10158
	codeConsumerLimit   jetstream.ErrorCode = 10026 // each download has a consumer for a moment
)

// codeSizeRequired is JetStream's code for a stream with no size, in an account that requires one.
const codeSizeRequired jetstream.ErrorCode = 10113

func hasCode(err error, code jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == code
}

func isPermanent(err error) bool {
	if _, marked := errors.AsType[permanent](err); marked || errors.Is(err, nats.ErrMaxPayload) {
		return true
	}
	api, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return false
	}
	switch api.ErrorCode {
	case codeStreamOffline, codeConsumerOffline, codeStillStoring, codeConsumerLimit, jetstream.JSErrCodeStreamNameInUse:
		return false
	}
	return api.Code != http.StatusServiceUnavailable && api.Code != http.StatusNotFound && api.Code != http.StatusTooManyRequests
}

// retry calls fn until it succeeds. It waits out a reconnection for as long as the connection keeps trying.
func (q *queue) retry(ctx context.Context, fn func(context.Context) error) error {
	return q.retryWithin(ctx, requestTimeout, share{}, fn)
}

// retryWithin gives a first attempt a timeout. Each attempt holds a share of the link, so that one which keeps failing holds
// up no others. The wait for that share does not count as failing.
func (q *queue) retryWithin(ctx context.Context, timeout time.Duration, need share, fn func(context.Context) error) error {
	failures, since := 0, time.Now()
	for ; ctx.Err() == nil; pause(ctx, retryPause) {
		if q.nc.IsClosed() {
			return nats.ErrConnectionClosed
		}
		if q.nc.IsReconnecting() {
			failures, since = 0, time.Now()
			continue
		}
		queued := time.Now()
		err := need.hold(ctx, func() error {
			since = since.Add(time.Since(queued))
			attempt, cancel := context.WithTimeout(ctx, timeout<<min(failures, 3))
			defer cancel()
			return fn(attempt)
		})
		if err == nil || isPermanent(err) {
			return err
		}
		if failures++; failures > 3 && time.Since(since) > patience {
			//nolint:errorlint // an attempt's timeout must not pass for the caller's deadline
			return fmt.Errorf("JetStream keeps failing (check its health, its storage and this user's permissions): %v", err)
		}
	}
	return core.ContextError(ctx)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// withGrace returns a context that also ends once stop has been over for d.
func withGrace(ctx, stop context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(stop, func() {
		pause(ctx, d)
		cancel()
	})
	return ctx, func() {
		forget()
		cancel()
	}
}
