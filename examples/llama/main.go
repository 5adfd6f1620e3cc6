// Command llama generates text with a Llama 2 model. Its kernels are in Go, and cuBLAS multiplies for batches.
//
//	llama [-model FILE -tokenizer FILE] [-prompt TEXT] [-steps N] [-temperature T] [-seed N] [-half] [-trace FILE]
//	llama -serve [-addr HOST:PORT] [-slots N] [-queue N] [the flags above]
//
// It prints the prompt, the text that follows and a newline. Each step gives one token, those of the prompt too. The text ends
// early if the model ends it. With no files it runs a small random model, whose text means nothing.
//
// The files are in the formats of Andrej Karpathy's llama2.c, with float32 weights. A text has at most 4,096 steps, and no more
// than the model was trained for. checkpoint.go has the limits on a model.
//
// With -serve, POST /generate takes {"prompt": "Once", "steps": 100, "temperature": 0.8, "seed": 1}, and streams the same text. The
// flags give the defaults, and -steps also the most. Requests share steps by continuous batching. The status is 400 for a bad request,
// 413 for a body above 1 MiB and 503 on overload. Ctrl-C finishes the requests in hand. A batch adds in another order than a single
// request, so a seed need not give the same text under load.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/braid/braid/examples/internal/traced"
	"github.com/braid/braid/examples/internal/web"
	"github.com/braid/braid/gpu"
	"github.com/braid/braid/sched"
)

const (
	maxSlots = 1024
	maxQueue = 1 << 20
)

type options struct {
	request
	model, tokenizer, addr, trace string
	slots, queue                  int
	half, serve                   bool
}

func parseFlags(args []string, onError flag.ErrorHandling) (o options, err error) {
	f := flag.NewFlagSet("llama", onError)
	f.StringVar(&o.model, "model", "", "the `file` of the model")
	f.StringVar(&o.tokenizer, "tokenizer", "", "the `file` of its tokenizer")
	f.StringVar(&o.Prompt, "prompt", "", "the `text` to go on from")
	f.IntVar(&o.Steps, "steps", 256, "the most tokens, with those of the prompt")
	f.Float64Var(&o.Temperature, "temperature", 1, "how random the text is: 0 always takes the likeliest token")
	f.Uint64Var(&o.Seed, "seed", 0, "makes the text repeat, unless it is 0")
	f.BoolVar(&o.half, "half", false, "keep the weights and the cache as 16-bit floats")
	f.BoolVar(&o.serve, "serve", false, "serve HTTP")
	f.StringVar(&o.addr, "addr", "127.0.0.1:8080", "where -serve listens")
	f.IntVar(&o.slots, "slots", 32, "the most requests in a step, for -serve")
	f.IntVar(&o.queue, "queue", 1024, "the most requests that wait for a slot, for -serve")
	f.StringVar(&o.trace, "trace", "", traced.Usage)
	switch err := f.Parse(args); {
	case err != nil:
		return o, err
	case f.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: put a prompt in quotes, after -prompt", f.Arg(0))
	case (o.model == "") != (o.tokenizer == ""):
		return o, errors.New("give both -model and -tokenizer, or neither")
	case o.slots < 1 || o.slots > maxSlots:
		return o, fmt.Errorf("-slots is from 1 to %d", maxSlots)
	case o.queue < 1 || o.queue > maxQueue:
		return o, fmt.Errorf("-queue is from 1 to %d", maxQueue)
	case !o.serve:
		o.slots = 1
	}
	return o, nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills the program
	o, err := parseFlags(os.Args[1:], flag.ExitOnError)
	if err == nil {
		err = traced.RunReplayed(ctx, o.trace, func(ctx context.Context) error { return run(ctx, gpu.Auto(), o, os.Stdout, os.Stderr) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "llama:", err)
		os.Exit(1)
	}
}

// run writes the text to out, and all else to notes.
func run(ctx context.Context, backend gpu.Backend, o options, out, notes io.Writer) error {
	if o.model == "" {
		words := asciiTokenizer()
		small := config{dim: 32, hidden: 88, layers: 2, heads: 4, kvHeads: 2, vocabulary: len(words.pieces), sequence: maxContext}
		return runModel(ctx, backend, o, randomCheckpoint(small), words, out, notes)
	}
	file, err := os.Open(o.model)
	if err != nil {
		return err
	}
	defer file.Close()
	model, err := openCheckpoint(file)
	if err != nil {
		return err
	}
	words, err := readTokenizer(o.tokenizer)
	if err != nil {
		return err
	}
	if len(words.pieces) != model.vocabulary {
		return fmt.Errorf("the files are mismatched, or one is truncated: the tokenizer has %d tokens, and the model %d", len(words.pieces), model.vocabulary)
	}
	return runModel(ctx, backend, o, model, words, out, notes)
}

func runModel(ctx context.Context, backend gpu.Backend, o options, model checkpoint, words *tokenizer, out, notes io.Writer) (err error) {
	most := min(model.sequence, maxContext)
	if o.Steps > most {
		fmt.Fprintf(notes, "This model takes at most %d steps.\n", most)
		o.Steps = most
	}
	first, err := newJob(o.request, words, most)
	if err != nil {
		return err
	}
	p, err := gpu.Open(backend)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	d, err := load(ctx, p, model, o)
	if err != nil {
		return err
	}
	batcher := newBatcher(ctx, d, o.queue)
	defer batcher.Close()
	if !o.serve {
		response, err := batcher.Submit(ctx, first)
		if err != nil {
			return err
		}
		return writeText(out, words, response)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.addr)
	if err != nil {
		return err
	}
	fmt.Fprintf(notes, "Listening on http://%v, with %v\n", listener.Addr(), p.Devices()[0])
	return web.Serve(ctx, listener, (&service{batcher, words, o.request}).handler(), 0)
}

// load returns a decoder that is ready for its first request.
func load(ctx context.Context, p *gpu.Platform, model checkpoint, o options) (*decoder, error) {
	s, err := sched.New(p)
	if err != nil {
		return nil, err
	}
	create := newDecoder[float32]
	if o.half {
		create = newDecoder[half]
	}
	d, err := create(ctx, s, p.Devices()[0], model, capacity{slots: o.slots, context: o.Steps})
	if err != nil {
		return nil, err
	}
	if o.slots > 1 { // the first batch loads cuBLAS, which takes longer than a client should wait
		d.rows[0], d.rows[1] = row{slot: 0}, row{slot: 1}
		err = d.step(ctx, 2)
	}
	return d, errors.Join(err, s.Prepare(ctx, d.graph(1)))
}
