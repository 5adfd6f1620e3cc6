package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/braid/braid/sched"
)

const maxTemperature = 1000

// request asks for a text.
type request struct {
	Prompt      string  `json:"prompt"`
	Steps       int     `json:"steps"`
	Temperature float64 `json:"temperature"`
	Seed        uint64  `json:"seed"` // zero for a random one
}

// job is a request as the batcher has it.
type job struct {
	row            // for its next step, but for the position and the slot
	prompt []int32 // what is left of it
	steps  int
	end    int32 // the token that ends it early
}

// newJob checks a request. It may have up to so many steps.
func newJob(r request, words *tokenizer, most int) (j job, err error) {
	switch {
	case r.Steps < 1 || r.Steps > most:
		return j, fmt.Errorf("the number of steps is %d, and must be from 1 to %d", r.Steps, most)
	case !(r.Temperature >= 0 && r.Temperature <= maxTemperature):
		return j, fmt.Errorf("the temperature is %g, and must be from 0 to %d", r.Temperature, maxTemperature)
	case len(r.Prompt) > r.Steps*words.longest:
		return j, fmt.Errorf("the prompt is too long: it has %d bytes, which cannot fit in %d steps, and steps count its tokens too", len(r.Prompt), r.Steps)
	}
	tokens, err := words.encode(r.Prompt)
	if err != nil {
		return j, fmt.Errorf("the prompt: %w", err)
	}
	if n := len(tokens) - 1; n > r.Steps {
		return j, fmt.Errorf("the prompt is too long: it has %d tokens, and there are only %d steps, which count those too", n, r.Steps)
	}
	first := row{token: tokens[0], temperature: float32(r.Temperature), seed: cmp.Or(r.Seed, rand.Uint64())}
	return job{first, tokens[1:], r.Steps, boundary}, nil
}

// newBatcher returns a batcher whose results are tokens, those of the prompt included. Its runs have the values of ctx.
func newBatcher(ctx context.Context, d *decoder, queue int) *sched.ContinuousBatcher[job, int32] {
	ctx = context.WithoutCancel(ctx) // a step is too short to be worth cancelling
	return sched.NewContinuousBatcher(func(_ context.Context, batch []*sched.Sequence[job, int32]) error {
		for i, s := range batch {
			s.In.position, s.In.slot = int32(s.Steps()), int32(s.Slot())
			d.rows[i] = s.In.row
		}
		if err := d.step(ctx, len(batch)); err != nil {
			return err
		}
		for i, s := range batch {
			j := &s.In
			if j.token = d.tokens[i]; len(j.prompt) > 0 {
				j.token, j.prompt = j.prompt[0], j.prompt[1:]
			}
			if j.token != j.end {
				s.Emit(j.token)
			}
			if j.token == j.end || s.Steps()+1 == j.steps {
				s.Finish(nil)
			}
		}
		return nil
	}, sched.ContinuousConfig{Slots: len(d.rows), MaxQueue: queue})
}

// writeText writes each token as it comes, and then a newline.
func writeText(out io.Writer, words *tokenizer, response *sched.Response[int32]) error {
	previous := int32(boundary)
	for token := range response.C() {
		if _, err := io.WriteString(out, words.decode(previous, token)); err != nil {
			return err
		}
		previous = token
	}
	_, err := io.WriteString(out, "\n")
	return cmp.Or(response.Err(), err)
}
