package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/braid/braid/examples/internal/web"
	"github.com/braid/braid/sched"
)

const maxBodyBytes = 1 << 20

// service generates texts over HTTP.
type service struct {
	batcher  *sched.ContinuousBatcher[job, int32]
	words    *tokenizer
	defaults request // whose steps are also the most
}

func (s *service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /generate", s.generate)
	return mux
}

func (s *service) generate(w http.ResponseWriter, r *http.Request) {
	asked := s.defaults
	if _, status, err := web.ReadJSON(w, r, maxBodyBytes, `{"prompt": "Once", "steps": 100, "temperature": 0.8, "seed": 1}`, &asked); err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	j, err := newJob(asked, s.words, s.defaults.Steps)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	response, err := s.batcher.Submit(ctx, j)
	if err != nil {
		if errors.Is(err, sched.ErrOverloaded) {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := writeText(flushing{w}, s.words, response); err != nil {
		if ctx.Err() == nil {
			log.Print("a text was cut short: ", err)
		}
		panic(http.ErrAbortHandler) // the status has been sent, so only a broken connection can tell the client
	}
}

// flushing sends each write at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(text []byte) (int, error) {
	control := http.NewResponseController(f.w)
	if err := control.SetWriteDeadline(time.Now().Add(web.SlowClient)); err != nil {
		return 0, err
	}
	n, err := f.w.Write(text)
	return n, errors.Join(err, control.Flush())
}
