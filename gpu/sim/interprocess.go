package sim

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/braid/braid/internal/driver"
)

// sharedEvent is an interprocess event: a folder under the temporary directory that every process with the
// token can see. The file "latest" names the latest record, and a record is pending while a file of its
// name exists. The folder goes with the event that made it.
type sharedEvent struct {
	name  string
	owner bool

	mu      sync.Mutex // guards the rest
	watched string     // the record that mark stands for
	mark    *mark
}

const sharedPrefix = "braid-sim-event-"

func createSharedEvent() (*sharedEvent, error) {
	s := &sharedEvent{name: rand.Text(), owner: true}
	return s, os.Mkdir(s.path(""), 0o700)
}

func (s *sharedEvent) path(file string) string {
	return filepath.Join(os.TempDir(), sharedPrefix+s.name, file)
}

// record publishes a new record, and returns what marks it reached. Once the folder is gone there is nobody
// left to tell, so errors do not matter.
func (s *sharedEvent) record() func() {
	if s == nil {
		return func() {}
	}
	name := rand.Text()
	_ = os.WriteFile(s.path(name), nil, 0o600)
	_ = os.WriteFile(s.path(name+".new"), []byte(name), 0o600)
	_ = os.Rename(s.path(name+".new"), s.path("latest"))
	return func() { _ = os.Remove(s.path(name)) }
}

// latest returns a mark for the latest record by any process, or nil if that is not pending.
func (s *sharedEvent) latest(wake pauser) *mark {
	name, err := os.ReadFile(s.path("latest"))
	pending := func() bool {
		_, err := os.Stat(s.path(filepath.Base(string(name))))
		return err == nil
	}
	if err != nil || !pending() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched != string(name) {
		m := newMark()
		s.watched, s.mark = string(name), m
		go func() {
			for pending() {
				time.Sleep(time.Millisecond)
			}
			close(m.reached)
			wake.Wake()
		}()
	}
	return s.mark
}

func (s *sharedEvent) release() {
	if s.owner {
		_ = os.RemoveAll(s.path(""))
	}
}

func (d *device) ExportEvent(handle driver.Event) (token driver.EventToken, err error) {
	const call = "cuIpcGetEventHandle"
	if err := d.begin(Call{Name: call}); err != nil {
		return token, err
	}
	e, err := d.ownEvent(call, handle)
	if err != nil {
		return token, err
	}
	if e.shared == nil {
		return token, refuse(call, driver.CodeInvalidHandle, "the event is not interprocess")
	}
	copy(token[:], e.shared.name)
	return token, nil
}

func (d *device) ImportEvent(token driver.EventToken) (driver.Event, error) {
	const call = "cuIpcOpenEventHandle"
	if err := d.begin(Call{Name: call}); err != nil {
		return 0, err
	}
	name := bytes.TrimRight(token[:], "\x00")
	s := &sharedEvent{name: string(name)}
	err := errors.New("malformed")
	if !bytes.ContainsFunc(name, func(r rune) bool { return (r < 'A' || r > 'Z') && (r < '2' || r > '7') }) {
		_, err = os.Stat(s.path(""))
	}
	if err != nil {
		return 0, refuse(call, driver.CodeInvalidHandle, "the token names no live event")
	}
	return driver.Event(d.events.add(d.newHandle(), &event{device: d, flags: driver.EventInterprocess, shared: s})), nil
}
