package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/braid/braid/examples/internal/web"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/sched"
)

// slots is enough to pack one batch and unpack another while the device works on two.
const slots = 4

// maxMagnitude keeps the squares of a query's values finite.
const maxMagnitude = 1e100

// service answers queries over HTTP.
type service struct {
	*index
	timeout  time.Duration
	pipeline *sched.Pipeline[[]query, [][]neighbour]
	batcher  *sched.Batcher[query, []neighbour]
}

func newService(ctx context.Context, s *sched.Scheduler, x *index, o options) (*service, error) {
	pipeline, err := sched.NewPipeline(s, slots, func(slot *slot) (*graph.Graph, error) { return x.build(slot, o.batch) })
	if err != nil {
		return nil, err
	}
	// The first query loads cuBLAS, which takes longer than a client should wait.
	if _, err := pipeline.Do(ctx, []query{{make([]float64, x.dim), 1}}); err != nil {
		return nil, errors.Join(err, pipeline.Close())
	}
	do := func(batch context.Context, queries []query) ([][]neighbour, error) {
		return pipeline.Do(withValues{batch, context.WithoutCancel(ctx)}, queries) // for -trace
	}
	batcher := sched.NewBatcher(do, sched.BatchConfig{MaxSize: o.batch, MaxQueue: o.queue, InFlight: slots})
	return &service{x, o.timeout, pipeline, batcher}, nil
}

// withValues is a context that also has the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// serve answers until ctx ends, then finishes the requests that it has, and closes the service.
func (s *service) serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /search", s.search)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]int{"count": s.count, "dim": s.dim, "max_k": min(maxK, s.count)})
	})
	return errors.Join(web.Serve(ctx, listener, mux, s.timeout+2*web.SlowClient), s.batcher.Close(), s.pipeline.Close())
}

type request struct {
	Vector []float64 `json:"vector"`
	K      int       `json:"k"`
}

type response struct {
	Neighbours []neighbour `json:"neighbours,omitempty"`
	Error      string      `json:"error,omitempty"`
}

func reply[T response | map[string]int](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func (s *service) search(w http.ResponseWriter, r *http.Request) {
	asked := request{Vector: make([]float64, 0, s.dim), K: min(10, s.count)}
	text, status, err := web.ReadJSON(w, r, 1024+64*int64(s.dim), `{"vector": [...], "k": 10}`, &asked)
	if err != nil {
		reply(w, status, response{Error: err.Error()})
		return
	}
	q, err := s.check(asked, text)
	if err != nil {
		reply(w, http.StatusBadRequest, response{Error: err.Error()})
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.timeout)
	defer cancel()
	switch neighbours, err := s.batcher.Do(ctx, q); {
	case err == nil:
		reply(w, http.StatusOK, response{Neighbours: neighbours})
	case errors.Is(err, sched.ErrOverloaded), errors.Is(err, gpu.ErrOutOfMemory):
		w.Header().Set("Retry-After", "1")
		reply(w, http.StatusServiceUnavailable, response{Error: err.Error()})
	case ctx.Err() != nil:
		reply(w, http.StatusGatewayTimeout, response{Error: fmt.Sprintf("no answer within %v", s.timeout)})
	default:
		reply(w, http.StatusInternalServerError, response{Error: err.Error()})
	}
}

// check takes a request, and the text that it was decoded from.
func (s *service) check(r request, text []byte) (query, error) {
	switch {
	case bytes.Contains(text, []byte("null")): // which would count as zero
		return query{}, errors.New("the query has a null in it")
	case len(r.Vector) != s.dim:
		return query{}, fmt.Errorf("the vector has %d values, and must have %d", len(r.Vector), s.dim)
	case r.K < 1 || r.K > min(maxK, s.count):
		return query{}, fmt.Errorf("k is %d, and must be from 1 to %d", r.K, min(maxK, s.count))
	}
	for i, v := range r.Vector {
		if math.Abs(v) > maxMagnitude {
			return query{}, fmt.Errorf("value %d of the vector is %g, and may be at most %g in size", i, v, maxMagnitude)
		}
	}
	return query{r.Vector, r.K}, nil
}
