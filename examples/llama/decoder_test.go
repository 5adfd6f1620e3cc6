package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/graph"
	"github.com/braid/braid/internal/gputest"
	"github.com/braid/braid/sched"
)

func TestMain(m *testing.M) { gputest.Main(m) }

func open(t testing.TB) (*sched.Scheduler, *gpu.Device) {
	p, err := gpu.Open(gpu.Auto())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	s, err := sched.New(p)
	require.NoError(t, err)
	return s, p.Devices()[0]
}

// None of the sizes of odd is a whole number of groups. wide gives a warp, and a block of attend, several rounds.
var (
	odd  = config{dim: 36, hidden: 21, layers: 2, heads: 6, kvHeads: 2, vocabulary: 45, sequence: 512, ownClassifier: true}
	tiny = config{dim: 8, hidden: 8, layers: 1, heads: 1, kvHeads: 1, vocabulary: 8, sequence: 512}
	wide = config{dim: 288, hidden: 1100, layers: 1, heads: 2, kvHeads: 2, vocabulary: 9001, sequence: 512}
)

// checkLogits takes steps of several sizes, in which the requests change places.
func checkLogits[W weight](t *testing.T, s *sched.Scheduler, d *gpu.Device, c config, room capacity, tolerance float64) {
	model, random := randomCheckpoint(c), rand.New(rand.NewPCG(1, 2))
	n, err := newNetwork[W](t.Context(), s, d, model, room)
	require.NoError(t, err)
	decoder, references := n.decoder(s), make([]*reference, room.slots)
	for i := range references {
		references[i] = newReference(t, model)
	}
	for step := range room.context {
		slots := random.Perm(room.slots)[:1+step%room.slots]
		for i, slot := range slots {
			decoder.rows[i] = row{token: random.Int32N(int32(c.vocabulary)), position: int32(len(references[slot].keys[0])), slot: int32(slot)}
		}
		require.NoError(t, decoder.step(t.Context(), len(slots)))
		logits := gputest.Read(t, n.logits.Slice(0, len(slots)*padded(c.vocabulary)))
		for i, slot := range slots {
			got := logits[i*padded(c.vocabulary):][:c.vocabulary]
			require.InDeltaSlice(t, references[slot].logits(decoder.rows[i].token), got, tolerance, "step %d, row %d", step, i)
			require.EqualValues(t, slices.Index(got, slices.Max(got)), decoder.tokens[i])
		}
	}
}

func TestLogitsAreThoseOfAPlainDecoder(t *testing.T) {
	s, d := open(t)
	cases := map[config]capacity{odd: {slots: 3, context: 18}, tiny: {slots: 2, context: 2, wideBlocks: true}}
	if !d.Simulated() {
		cases[odd], cases[wide] = capacity{slots: 2, context: 450}, capacity{slots: 3, context: 30}
	}
	for c, room := range cases {
		t.Run(fmt.Sprint("dim ", c.dim), func(t *testing.T) {
			checkLogits[float32](t, s, d, c, room, 1e-4)
			checkLogits[half](t, s, d, c, room, 4e-2)
		})
	}
}

func TestSamplesFollowTheSoftmax(t *testing.T) {
	s, d := open(t)
	const draws, temperature, vocabulary = 4000, 2, 10
	logits := []float32{0, 2, 4, 4, -50, 1, 0, 0, 3, 4, 99, 99, 99, 99, 99, 99} // the last six are padding
	rows := make([]row, draws)
	for i := range rows {
		rows[i] = row{temperature: temperature, seed: uint64(i % 100), position: int32(i / 100)}
	}
	rows[0].temperature = 0
	tokens := gputest.Alloc(t, d, make([]int32, draws)...)
	require.NoError(t, s.Run(t.Context(), graph.Group(sampleTask(gpu.Dims{Grid: [3]int{draws}, Block: [3]int{1}}, vocabulary,
		gputest.Alloc(t, d, rows...), gputest.Alloc(t, d, slices.Repeat(logits, draws)...), tokens))))

	got, want, total := make([]float64, len(logits)), make([]float64, len(logits)), 0.0
	for _, token := range gputest.Read(t, tokens) {
		got[token] += 1.0 / draws
	}
	for _, logit := range logits[:vocabulary] {
		total += math.Exp(float64(logit) / temperature)
	}
	for i, logit := range logits[:vocabulary] {
		want[i] = math.Exp(float64(logit)/temperature) / total
	}
	assert.InDeltaSlice(t, want, got, 0.02)
	assert.EqualValues(t, 2, gputest.Read(t, tokens)[0], "at zero, the first of the likeliest")
}
