// Command draw makes the manual's pictures, as SVG on its standard output.
//
//	draw chart < docs/performance.md    the table of shapes, as speed-ups
//	draw timeline < trace.json          the first run's GPU tasks, by stream
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

func main() {
	err := errors.New("usage: draw chart|timeline < input")
	if len(os.Args) == 2 {
		if draw := map[string]func(io.Reader) (*svg, error){"chart": chart, "timeline": timeline}[os.Args[1]]; draw != nil {
			var picture *svg
			if picture, err = draw(os.Stdin); err == nil {
				_, err = fmt.Println(picture.String() + "</svg>")
			}
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "draw:", err)
		os.Exit(1)
	}
}

var colours = []string{"#2a78b5", "#e08a1e", "#3f9c52", "#c8433d", "#8a63b8", "#777777"}

type svg struct{ strings.Builder }

const width = 860

func newSVG(height float64) *svg {
	s := new(svg)
	fmt.Fprintf(s, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %g" font-family="sans-serif" font-size="12">`+"\n", width, height)
	s.rect(0, 0, width, height, "white")
	return s
}

func (s *svg) rect(x, y, w, h float64, colour string) {
	fmt.Fprintf(s, `<rect x="%.1f" y="%g" width="%.1f" height="%g" fill="%s"/>`+"\n", x, y, w, h, colour)
}

func (s *svg) text(x, y float64, anchor, text string) {
	fmt.Fprintf(s, `<text x="%.1f" y="%g" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}

func (s *svg) legend(x, y float64, names []string) {
	for i, name := range names {
		s.rect(x, y-10, 11, 11, colours[i%len(colours)])
		s.text(x+15, y, "start", name)
		x += 35 + 7*float64(len(name))
	}
}

// place returns the index of name, which it appends if need be.
func place(names *[]string, name string) int {
	if !slices.Contains(*names, name) {
		*names = append(*names, name)
	}
	return slices.Index(*names, name)
}

func chart(r io.Reader) (*svg, error) {
	type bar struct {
		shape, kernels int
		speedUp        float64
	}
	var bars []bar
	var shapes, kernels []string
	const graphColumn, replayColumn, columns = 6, 8, 12
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		if cells := strings.Split(lines.Text(), "|"); len(cells) == columns {
			theirs, err1 := strconv.ParseFloat(strings.TrimSpace(cells[graphColumn]), 64)
			ours, err2 := strconv.ParseFloat(strings.TrimSpace(cells[replayColumn]), 64)
			if err1 == nil && err2 == nil {
				bars = append(bars, bar{place(&shapes, strings.TrimSpace(cells[1])), place(&kernels, strings.TrimSpace(cells[2])), theirs / ours})
			}
		}
	}
	if len(bars) == 0 || lines.Err() != nil {
		return nil, errors.Join(errors.New("found no table of shapes"), lines.Err())
	}
	const left, top, unit, thick = 120.0, 56.0, 110.0, 12.0
	group := thick*float64(len(kernels)) + 9
	bottom := top + group*float64(len(shapes))
	s := newSVG(bottom + 24)
	s.text(left, 18, "start", "Braid's replay, as a multiple of the speed of the same CUDA Graph built by hand. More is faster.")
	s.legend(left, 40, kernels)
	for times := range 7 {
		s.rect(left+unit*float64(times), top-4, 1, bottom-top+4, map[bool]string{false: "#dddddd", true: "black"}[times == 1])
		s.text(left+unit*float64(times), bottom+16, "middle", fmt.Sprint(times, "×"))
	}
	for i, name := range shapes {
		s.text(left-8, top+group*(float64(i)+0.5), "end", name)
	}
	for _, b := range bars {
		y := top + group*float64(b.shape) + thick*float64(b.kernels)
		s.rect(left, y, unit*b.speedUp, thick-1, colours[b.kernels%len(colours)])
		s.text(left+unit*max(b.speedUp, 1)+5, y+10, "start", fmt.Sprintf("%.2f", b.speedUp))
	}
	return s, nil
}

type event struct {
	Name   string
	Phase  string  `json:"ph"`
	Thread int     `json:"tid"`
	Start  float64 `json:"ts"`
	Length float64 `json:"dur"`
	Args   struct {
		Name string
		Run  int
	}
}

func timeline(r io.Reader) (*svg, error) {
	var file struct{ TraceEvents []event }
	if err := json.NewDecoder(r).Decode(&file); err != nil {
		return nil, err
	}
	var streams, tasks []string
	var shown []event
	rowOf, end := map[int]int{}, 0.0
	for _, e := range file.TraceEvents {
		if e.Name == "thread_name" && e.Phase == "M" && strings.HasPrefix(e.Args.Name, "stream") {
			rowOf[e.Thread] = place(&streams, e.Args.Name)
		} else if _, onDevice := rowOf[e.Thread]; onDevice && e.Args.Run == 1 {
			shown, end = append(shown, e), max(end, e.Start+e.Length)
		}
	}
	if end == 0 {
		return nil, errors.New("the trace's first run has no GPU tasks")
	}
	const left, top, row, span = 72.0, 28.0, 15.0, width - 110.0
	bottom := top + row*float64(len(streams))
	s := newSVG(bottom + 24)
	for tick := range 6 {
		s.rect(left+span*float64(tick)/5, top, 1, bottom-top+4, "#dddddd")
		s.text(left+span*float64(tick)/5, bottom+17, "middle", fmt.Sprintf("%.3g ms", end*float64(tick)/5000))
	}
	for i, name := range streams {
		s.text(left-6, top+row*float64(i)+11, "end", name)
	}
	for _, e := range shown {
		s.rect(left+span*e.Start/end, top+row*float64(rowOf[e.Thread]), max(span*e.Length/end-0.4, 0.4), row-2, colours[place(&tasks, e.Name)%len(colours)])
	}
	s.legend(left, 18, tasks)
	return s, nil
}
