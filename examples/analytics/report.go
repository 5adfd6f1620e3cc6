package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/braid/braid/algo"
	"github.com/braid/braid/graph"
)

// report prints the percentiles, and up to so many keys.
func (t *tally) report(ctx context.Context, top int, out io.Writer) error {
	d, top := t.device, min(top, len(t.keys))
	upTo, counts, topCounts, topKeys := newResult[int64](d), graph.NewScratch[int64](d), newResult[int64](d), newResult[int64](d)
	g := graph.New().Add(
		graph.UploadVar(upTo.memory, &t.histogram), algo.Scan(upTo.memory, upTo.memory), upTo.download(),
		graph.UploadVar(counts, &t.counts), graph.FillVar(topCounts.memory, new(int64)).Size(topCounts.memory, graph.N(top)),
		algo.TopK(topCounts.memory, topKeys.memory, counts), topCounts.download(), topKeys.download(),
	)
	if err := t.scheduler.Run(ctx, g); err != nil {
		return err
	}

	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "events\t%d\nkeys\t%d\n", t.events, len(t.keys))
	if t.events > 0 {
		for _, perMille := range []int64{500, 900, 950, 990, 999} {
			bin, _ := slices.BinarySearch(upTo.values, (t.events*perMille+999)/1000)
			fmt.Fprintf(w, "p%v\t%s\n", float64(perMille)/10, decimal(min(binValue(bin), t.slowest)))
		}
		fmt.Fprintf(w, "max\t%s\n", decimal(t.slowest))
	}
	if top > 0 {
		fmt.Fprintln(w, "\nevents\tmean latency\tkey")
	}
	for i, key := range topKeys.values {
		fmt.Fprintf(w, "%d\t%s\t%s\n", topCounts.values[i], rounded(t.sums[key]/float64(t.counts[key])), printable(t.keys[key]))
	}
	return w.Flush()
}

// printable quotes a key that would break its line, or that a terminal would act on.
func printable(key string) string {
	if strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(key)
	}
	return key
}
