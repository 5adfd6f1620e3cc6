// Package copies makes the copies that go vet must report.
package copies

import "github.com/braid/braid/event"

func copies(e *event.Event, h *event.Host, s *event.Stamp) {
	copiedEvent, copiedHost, copiedStamp := *e, *h, *s
	_, _, _ = &copiedEvent, &copiedHost, &copiedStamp
}
