package event_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid/braid/event"
	"github.com/braid/braid/gpu"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// One event orders two streams, and another tells the host when it may read.
func ExampleEvent() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	d := p.Devices()[0]
	producer, consumer := must(d.NewStream()), must(d.NewStream())
	x, result := must(gpu.Alloc[int32](d, 3)), must(gpu.AllocHost[int32](d, 3))

	filled := must(event.New(d))
	err := errors.Join(gpu.Fill(producer, x, 7), filled.Record(producer), filled.StreamWait(consumer), gpu.Copy(consumer, result, x))
	copied := must(event.Record(consumer)).Future()
	<-copied.Done()
	fmt.Println(errors.Join(err, copied.Err()), result.Data())
	// Output: <nil> [7 7 7]
}

func ExampleTimer() {
	p := must(gpu.Open(gpu.Auto()))
	defer p.Close()
	d := p.Devices()[0]
	stream, x := must(d.NewStream()), must(gpu.Alloc[float32](d, 1<<20))

	timer := must(event.NewTimer(stream))
	defer timer.Close()
	err := errors.Join(timer.Start(), gpu.Fill(stream, x, 1), timer.Stop())
	fmt.Println(err, must(timer.Elapsed(context.Background())) > 0)
	// Output: <nil> true
}
