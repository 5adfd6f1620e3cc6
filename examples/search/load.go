package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/sched"
)

// probe is a request, and the answer that brute force gives.
type probe struct {
	body []byte
	want []neighbour
}

func newProbes(data, queries dataset) ([]probe, error) {
	probes := make([]probe, min(queries.count(), 256))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range probes {
		group.Go(func() (err error) {
			q := query{queries.vector(i), min(10, data.count())}
			probes[i].want = data.bruteForce(q)
			probes[i].body, err = json.Marshal(request{q.vector, q.k})
			return err
		})
	}
	return probes, group.Wait()
}

func post(ctx context.Context, client *http.Client, url string, body []byte) (status int, answer response, err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/search", bytes.NewReader(body))
	if err != nil {
		return 0, answer, err
	}
	resp, err := client.Do(r)
	if err != nil {
		return 0, answer, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, answer, errors.Join(err, json.Unmarshal(text, &answer))
}

// compare loads the service with batching and without, and checks every answer.
func compare(ctx context.Context, s *sched.Scheduler, x *index, probes []probe, o options, out io.Writer) error {
	for _, o.batch = range []int{o.batch, 1} {
		service, err := newService(ctx, s, x, o)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		serving, stop := context.WithCancel(ctx)
		var server errgroup.Group
		server.Go(func() error { return service.serve(serving, listener) })
		times, rate, err := load(ctx, "http://"+listener.Addr().String(), probes, o)
		stop()
		if err := errors.Join(err, server.Wait()); err != nil {
			return err
		}
		fmt.Fprintf(out, "batches of up to %3d: %6.0f queries/s, p50 %6.2f ms, p99 %6.2f ms; all %d answers match brute force\n",
			o.batch, rate, times[len(times)/2].Seconds()*1e3, times[len(times)*99/100].Seconds()*1e3, len(times))
	}
	return nil
}

// load has each client ask again as soon as it is answered, and returns the sorted times of the answers. A first,
// shorter round connects the clients and warms the service up.
func load(ctx context.Context, url string, probes []probe, o options) (_ []time.Duration, perSecond float64, _ error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: o.clients, MaxConnsPerHost: o.clients}}
	defer client.CloseIdleConnections()
	var times [][]time.Duration
	var start time.Time
	for _, duration := range []time.Duration{o.load / 4, o.load} {
		group, ctx := errgroup.WithContext(ctx)
		times, start = make([][]time.Duration, o.clients), time.Now()
		for c := range times {
			group.Go(func() error {
				for i := c; i == c || time.Since(start) < duration; i++ {
					p, asked := probes[i%len(probes)], time.Now()
					status, answer, err := post(ctx, client, url, p.body)
					if err != nil {
						return err
					}
					if times[c] = append(times[c], time.Since(asked)); !slices.Equal(answer.Neighbours, p.want) {
						return fmt.Errorf("query %d: status %d, %+v; brute force gives %+v", i%len(probes), status, answer, p.want)
					}
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return nil, 0, err
		}
	}
	elapsed, all := time.Since(start), slices.Concat(times...)
	slices.Sort(all)
	return all, float64(len(all)) / elapsed.Seconds(), nil
}
