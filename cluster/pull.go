package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Messages are pulled here, and not by nats.go's Fetch. A consumer with replicas may say that a pull has reached its limit of
// bytes before it has sent that pull's messages. Fetch then returns without them, and they are stuck until their lease ends.

const (
	// pullBytes is a window, and room for the subject and headers of a message that fills one.
	pullBytes = window + 16<<10
	// pullSlack is how long after its end a pull counts as lost, once the connection has delivered all that it had.
	pullSlack = time.Second
)

// pullRequest is the body of JetStream's request for messages.
type pullRequest struct {
	Batch    int           `json:"batch"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Expires  time.Duration `json:"expires"`
}

var errOverWindow = errors.New("the next message is larger than a window")

// pull asks a consumer once for up to n messages, and a window of bytes, and passes each to take. The request lasts for wait.
// If ctx ends first, the messages that the server then sends are lost until they are redelivered.
func (q *queue) pull(ctx context.Context, from jetstream.Consumer, n int, wait time.Duration, take func(*nats.Msg)) error {
	consumer := from.CachedInfo()
	if most := consumer.Config.MaxRequestBatch; most > 0 {
		n = min(n, most)
	}
	subject := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + consumer.Stream + "." + consumer.Name
	err := q.request(ctx, subject, pullRequest{n, pullBytes, wait}, take)
	if errors.Is(err, errOverWindow) { // older releases send such messages, where the server allows them
		err = q.request(ctx, subject, pullRequest{Batch: 1, Expires: wait}, take)
	}
	return err
}

func (q *queue) request(ctx context.Context, subject string, r pullRequest, take func(*nats.Msg)) error {
	inbox, err := q.nc.SubscribeSync(q.nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = inbox.Unsubscribe() }() // it fails only on a closed connection
	body, _ := json.Marshal(r)                 // numbers cannot fail
	if err := q.nc.PublishRequest(subject, inbox.Subject, body); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(r.Expires+pullSlack, func() { q.awaitBacklog(ctx); cancel() }).Stop()

	for got, want := 0, r.Batch; got < want; {
		msg, err := inbox.NextMsgWithContext(ctx)
		if err != nil { // what has arrived is still good
			msg, _ = inbox.NextMsg(0)
		}
		switch {
		case msg == nil:
			return err
		case msg.Reply != "": // a status has nothing to acknowledge
			got++
			take(msg)
		default:
			if want, err = endOfPull(msg, r.Batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitBacklog waits until a slow link has delivered what the server has sent so far. A ping's answer comes behind that.
func (q *queue) awaitBacklog(ctx context.Context) {
	if q.nc.IsConnected() {
		ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
		defer cancel()
		_ = q.nc.FlushWithContext(ctx)
	}
}

// backlogTimeout is as long as a server lets a write to a connection take.
const backlogTimeout = 10 * time.Second

// endOfPull reads the status that ends a pull for batch messages, and returns how many it has been given in all.
func endOfPull(status *nats.Msg, batch int) (given int, err error) {
	code, reason := status.Header.Get("Status"), status.Header.Get("Description")
	if unused, err := strconv.Atoi(status.Header.Get("Nats-Pending-Messages")); err == nil {
		given = batch - unused
	}
	switch {
	case strings.Contains(reason, "Exceeds MaxBytes") && given == 0:
		return 0, errOverWindow
	case code == "404", code == "408", strings.Contains(reason, "Exceeds MaxBytes"), strings.Contains(reason, "Batch Completed"):
		return given, nil
	case code == "400", strings.Contains(reason, "Exceeded MaxRequest"):
		return 0, permanent{fmt.Errorf("the server refuses to deliver messages (check the consumer's limits): %s", reason)}
	}
	return 0, fmt.Errorf("the server ended a pull: %s %s", code, reason)
}
