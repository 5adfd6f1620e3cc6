package sched

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"
	"time"
)

// traceEvent is one of the Trace Event Format. Times are in microseconds.
type traceEvent struct {
	Name     string    `json:"name"`
	Phase    string    `json:"ph"`
	Category string    `json:"cat,omitempty"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Start    float64   `json:"ts"`
	Length   float64   `json:"dur"`
	Args     traceArgs `json:"args"`
}

type traceArgs struct {
	Name     string  `json:"name,omitempty"`
	Run      int     `json:"run,omitempty"`
	Wait     float64 `json:"wait_us,omitempty"`
	Critical bool    `json:"critical,omitempty"`
	Fused    string  `json:"fused,omitempty"`
	Err      string  `json:"error,omitempty"`
}

// track is a stream, the host's tasks, or the runs.
type track struct{ device, stream int }

var runsTrack, hostTrack = track{-1, -2}, track{-1, -1}

func (t track) names() (process, thread string) {
	switch t {
	case runsTrack:
		return "host", "runs"
	case hostTrack:
		return "host", "tasks"
	}
	return fmt.Sprint("device ", t.device), fmt.Sprint("stream ", t.stream)
}

// slice is a run or a task, on the clock of the whole trace.
type slice struct {
	start, end time.Duration
	event      traceEvent
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// WriteJSON writes the runs so far in the Trace Event Format, which Perfetto opens. There is a track for each stream,
// one for the host's tasks and one for the runs, each with more rows where its slices overlap.
func (t *Trace) WriteJSON(w io.Writer) error {
	out, separator, threads := bufio.NewWriter(w), "", 0
	write := func(e traceEvent) {
		text, _ := json.Marshal(e) // which has only strings and finite numbers
		fmt.Fprintf(out, "%s\n%s", separator, text)
		separator = ","
	}
	fmt.Fprint(out, `{"displayTimeUnit":"ns","traceEvents":[`)
	tracks := slicesByTrack(t.Runs())
	for _, track := range slices.SortedFunc(maps.Keys(tracks), func(a, b track) int {
		return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.stream, b.stream))
	}) {
		pid := track.device + 2
		process, thread := track.names()
		write(traceEvent{Name: "process_name", Phase: "M", Process: pid, Args: traceArgs{Name: process}})
		for _, row := range rows(tracks[track]) {
			threads++
			tid := 1000 + threads // clear of the processes' numbers
			write(traceEvent{Name: "thread_name", Phase: "M", Process: pid, Thread: tid, Args: traceArgs{Name: thread}})
			for _, s := range row {
				e := s.event
				e.Phase, e.Process, e.Thread, e.Start, e.Length = "X", pid, tid, micros(s.start), micros(s.end-s.start)
				write(e)
			}
		}
	}
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

func slicesByTrack(runs []RunTrace) map[track][]slice {
	tracks := map[track][]slice{}
	slices.SortStableFunc(runs, func(a, b RunTrace) int { return a.Start.Compare(b.Start) })
	for i, run := range runs {
		at, whole := run.Start.Sub(runs[0].Start), traceEvent{Name: cmp.Or(run.Body, "run"), Category: "run", Args: traceArgs{Run: i + 1}}
		if run.Err != nil {
			whole.Args.Err = run.Err.Error()
		}
		tracks[runsTrack] = append(tracks[runsTrack], slice{at, at + run.Duration, whole})
		for j, s := range run.Tasks {
			_, critical := slices.BinarySearch(run.CriticalPath, j)
			event := traceEvent{Name: s.Task, Category: "task", Args: traceArgs{Run: i + 1, Wait: micros(s.Wait), Critical: critical, Fused: s.Fused}}
			if s.ReplayedTasks > 0 {
				event.Name, event.Category = fmt.Sprintf("replay of %d tasks, from %s", s.ReplayedTasks, s.Task), "replay"
			}
			on := track{s.Device, s.Stream}
			tracks[on] = append(tracks[on], slice{max(at+s.Start, 0), max(at+s.End, 0), event})
		}
	}
	return tracks
}

// rows sorts slices into rows in which none overlap, since a viewer drops those that do. Each goes in the first that has room.
func rows(all []slice) (rows [][]slice) {
	// A device's clock is too coarse to keep one task's end from seeming to come just after the next one's start.
	const blur = 100 * time.Nanosecond
	slices.SortStableFunc(all, func(a, b slice) int { return cmp.Compare(a.start, b.start) })
	last := func(row int) *slice { return &rows[row][len(rows[row])-1] }
	free, busy := &rowHeap{less: cmp.Less[int]}, &rowHeap{less: func(a, b int) bool { return last(a).end < last(b).end }}
	for _, s := range all {
		for busy.Len() > 0 && last(busy.IntSlice[0]).end <= s.start+blur {
			heap.Push(free, heap.Pop(busy))
		}
		row := len(rows)
		if free.Len() == 0 {
			rows = append(rows, nil)
		} else {
			row = heap.Pop(free).(int)
			last(row).end = min(last(row).end, s.start)
		}
		rows[row] = append(rows[row], s)
		heap.Push(busy, row)
	}
	return rows
}

// rowHeap is a heap.Interface for the numbers of rows.
type rowHeap struct {
	sort.IntSlice
	less func(a, b int) bool
}

func (h *rowHeap) Less(i, j int) bool { return h.less(h.IntSlice[i], h.IntSlice[j]) }

func (h *rowHeap) Push(row any) { h.IntSlice = append(h.IntSlice, row.(int)) }

func (h *rowHeap) Pop() any {
	row := h.IntSlice[h.Len()-1]
	h.IntSlice = h.IntSlice[:h.Len()-1]
	return row
}
