package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/streams"
)

// The most that a job may do and still be launched by a goroutine that must not be held up. Each is about 50 µs.
const (
	quickSteps = 32
	// QuickBytes is the like bound for copying on the host.
	QuickBytes = 128 << 10
)

// ErrStopped is the error of a job whose run stopped before all of the job was enqueued.
var ErrStopped = errors.New("the run has stopped")

// Stop is checked before each operation. It is a struct, so that the check is inlined.
type Stop struct {
	Failed  atomic.Bool
	Context context.Context
}

// Stopped reports whether operations must no longer start.
func (s *Stop) Stopped() bool { return s.Failed.Load() || s.Context.Err() != nil }

// Owner is the run's side of a job. For a plain launch, copy or fill that is not observed, nothing here is called.
type Owner interface {
	// Watcher hears of each of the job's watches, and must pass it to Job.NoteSeen and then call Job.Settle.
	core.Watcher
	// Prepare is called before anything is enqueued, and returns the address of the staging block.
	Prepare() (stage driver.Ptr, err error)
	// ChooseGraph decides a Request's Graph that is Undecided, and its TimeGraph. The graph has this run's choices of Late tasks,
	// and will be launched on s. If it is nil, the segment's operations are enqueued on s one by one instead.
	ChooseGraph(c driver.Calls, s *streams.Stream) (g *Graph, timed bool)
	// GraphLaunched is called once a graph that was chosen so has been launched.
	GraphLaunched(c driver.Calls, s *streams.Stream)
	// TraceGraph is called for a traced job just before its graph is launched, and with end set just after.
	TraceGraph(c driver.Calls, s *streams.Stream, end bool) error
	// Enqueue enqueues an operation that is not plain, or any operation of an observed job. If it must wait for the device, it
	// returns the function that does so. That is called on another goroutine, and then Enqueue again.
	Enqueue(c driver.Calls, op ir.OpID, s *streams.Stream) (wait func(), err error)
	// Enqueued receives the result of a job that Start did not complete. It must not block. It may be left out after the
	// successful launch of a graph with a done flag; the watch is then all that there is to settle.
	Enqueued(Result)
}

// Request says how to launch a job in one run.
type Request struct {
	Stop *Stop
	// Graph is the segment as a device graph, or nil to enqueue its operations one by one. With TimeGraph, GraphTime works.
	Graph     *Graph
	TimeGraph bool
	// Traced says that the owner records two timing events for each operation or for the graph, and Profiled that a tool listens
	// for ranges. With either, the job is observed.
	Traced, Profiled bool
	// NoBatches keeps chains of launches from going through device graphs.
	NoBatches bool
	// SlowPrepare says that the owner's Prepare may block, or copy more than QuickBytes.
	SlowPrepare bool
}

// Result says how enqueueing a job ended. The owner must then call Settle.
type Result struct {
	// Err is nil if all of the job is on the device. Otherwise the owner must call Drain before Settle, or if Untouched is
	// set, only Finish.
	Err       error
	Failed    ir.OpID // that Err is about, or ir.NoOp
	Untouched bool    // nothing was enqueued
	// Spin is a watch that the poller has not been given, or nil. The caller must pass it to Job.Spin.
	Spin *core.Watch
}

// Status says what Start has done with a job.
type Status uint8

// The statuses.
const (
	Enqueued       Status = iota // the Result is valid
	Queued                       // the owner's Enqueued will be called, or for a direct launch only Seen
	WaitingForRoom               // likewise, unless Withdraw succeeds
)

// Port is the state of one of a program's ports. All jobs of a run share a slice of them.
type Port struct {
	watch core.Watch // its event is the one to wait for
	took  estimate
}

// estimate predicts how long a watch will take: the lesser of the last two times, since too high a guess costs latency
// and too low a guess only a little CPU.
type estimate struct{ last, before time.Duration }

func (e *estimate) expect() time.Duration { return min(e.last, e.before) }

func (e *estimate) observe(d time.Duration) { e.last, e.before = d, e.last }

// Job launches one segment. It is reused from run to run, and remembers how long the segment takes.
//
// From Start to the Result it belongs to one goroutine at a time, but its watches may be seen meanwhile.
type Job struct {
	device  *Device
	program *ir.Program
	segment *ir.Segment
	ports   []Port
	owner   Owner
	demand  demand
	batches []int32 // the steps at which a batch of launches starts; see findBatches

	took    atomic.Int64 // by the watch that was seen last; negative if none has been
	endTook estimate     // by a device graph

	// The rest is of the current run.
	Request
	lease   streams.Lease
	oneLane [1]streams.Lane // for the lease, if it needs no more
	queue   *queue
	behind  *Job // in that queue
	direct  directLaunch
	pending atomic.Int32 // the watches that have not been settled, and one until the result has
	cursor
	stage    driver.Ptr
	events   []driver.Event // for the ports, or for a device graph's end
	blocking int            // how many of those are blocking events: none or all
	timers   []driver.Event // around a device graph
	slots    []driver.Event // for waits between lanes
	windows  []window       // by lane of the lease; empty if every lane has room for all its load
	endWatch core.Watch     // of a device graph
}

// cursor says how far a job has got.
type cursor struct {
	begun   bool
	step    int   // the next one
	batch   int   // the first of batches that has not been passed
	reached int32 // the nodes below this one have been enqueued
	// mayBeParallel is set if steps from serialUntil on may be enqueued by several goroutines. If that fails, missed has the
	// nodes below reached that were not enqueued after all.
	mayBeParallel bool
	serialUntil   int
	missed        []int32
	// midOperation is set while the owner waits for the device in the middle of an operation, which then cannot be skipped.
	midOperation bool
	// partialGraph is set if only some pieces of a device graph were launched, so that nobody knows which nodes ran.
	partialGraph error
}

// Init sets a zero Job up. ports is the run's, with an element for each of the program's ports.
func (j *Job) Init(d *Device, p *ir.Program, s *ir.Segment, ports []Port, owner Owner) {
	j.device, j.program, j.segment, j.ports, j.owner = d, p, s, ports, owner
	j.demand, j.lease = demandOf(p, s), streams.Lease{Lanes: j.oneLane[:0], Waiter: (*roomWaiter)(j)}
	j.took.Store(-1)
}

// caller describes the goroutine that enqueues.
type caller struct {
	mayBlock bool // else it has a reservation
	maySpin  bool
}

// Start launches the job, or leaves it to be launched.
//
// Unless mayBlock is set, the call is quick, waits for no device and runs none of the user's code. maySpin says that the
// caller has nothing to do but wait for the job.
func (j *Job) Start(r Request, mayBlock, maySpin bool) (Result, Status) {
	d := j.device
	j.Request, j.cursor, j.direct = r, cursor{}, directLaunch{}
	j.pending.Store(1)
	q := j.chooseQueue()
	j.queue = q
	if j.fillLease(); !d.pool.Acquire(&j.lease) {
		return Result{}, WaitingForRoom
	}
	j.prepareDirect()
	if !mayBlock {
		if q != &d.quick || !d.pool.TryReserve() {
			q.push(j)
			return Result{}, Queued
		}
		defer d.pool.EndReservation()
	}
	epoch, entered := q.enterOrPush(j)
	if !entered {
		return Result{}, Queued
	}
	defer q.leave(epoch)
	j.cancelDirect()
	c, err := d.device.Enter()
	if err != nil {
		return j.end(ir.NoOp, err), Enqueued
	}
	defer d.device.Leave(c)
	if result, done := j.advance(c, caller{mayBlock, maySpin}); done {
		return result, Enqueued
	}
	return Result{}, Queued
}

// roomWaiter is a job as the stream pool sees it.
type roomWaiter Job

func (w *roomWaiter) Granted() { w.queue.push((*Job)(w)) }

// Withdraw reports whether the job was waiting for room. If so it will not be launched, and the caller must call Finish.
// It may be called at any time.
func (j *Job) Withdraw() bool { return j.device.pool.Withdraw(&j.lease) }

// Overtake gives the job its streams at once, if it is waiting for room. It may be called at any time.
func (j *Job) Overtake() { j.device.pool.GrantNow(&j.lease) }

// advance enqueues as much of the job as it can. Unless it reports done, another goroutine goes on with the job, and the
// caller must not touch it any more.
func (j *Job) advance(c driver.Calls, by caller) (result Result, done bool) {
	if j.mustStop() {
		return j.end(ir.NoOp, ErrStopped), true
	}
	if by.mayBlock {
		j.device.pool.AwaitReservations(&j.lease)
	}
	returned := false
	defer func() {
		if !returned { // a user's function has called runtime.Goexit, and the owner has failed the run
			j.owner.Enqueued(j.end(ir.NoOp, ErrStopped))
		}
	}()
	result, done = j.enqueue(c, by)
	returned = true
	return result, done
}

func (j *Job) mustStop() bool { return j.Stop.Stopped() && !j.midOperation }

func (j *Job) enqueue(c driver.Calls, by caller) (_ Result, done bool) {
	if !j.begun {
		if err := j.begin(c); err != nil {
			return j.end(ir.NoOp, err), true
		}
		if j.Graph != nil {
			return j.asGraph(c, by), true
		}
		if err := j.beginOnStreams(c, by); err != nil {
			return j.end(ir.NoOp, err), true
		}
	}
	return j.onStreams(c, by)
}

// begin decides j.Graph, if that depends on this run's choices.
func (j *Job) begin(c driver.Calls) (err error) {
	j.begun = true
	if j.segment.Staged {
		if j.stage, err = j.owner.Prepare(); err != nil {
			return err
		}
	}
	if j.Graph == Undecided {
		j.Graph, j.TimeGraph = j.owner.ChooseGraph(c, j.stream(0))
	}
	return nil
}

// end gives back the events that only enqueueing needs, and makes the result.
func (j *Job) end(failed ir.OpID, err error) Result {
	if len(j.slots)+len(j.windows) > 0 {
		events := j.device.device.Events(false)
		events.Return(j.slots...)
		for i := range j.windows {
			events.Return(j.windows[i].checkpoint.Event)
		}
		j.slots, j.windows = j.slots[:0], j.windows[:0]
	}
	return Result{Err: err, Failed: failed, Untouched: !j.begun}
}

// stream returns a lane's stream. A segment that was to be replayed has only one, for all its lanes.
func (j *Job) stream(lane uint8) *streams.Stream { return j.lease.Lanes[j.leaseLane(lane)].Stream }

func (j *Job) leaseLane(lane uint8) int { return min(int(lane), len(j.lease.Lanes)-1) }

// Reached reports whether a node was enqueued. The job has finished, or was never started.
func (j *Job) Reached(node int32) bool { return node < j.reached && !slices.Contains(j.missed, node) }

// Replayed reports whether the request's graph was launched. The job has finished.
func (j *Job) Replayed() bool { return j.Graph != nil && j.reached > 0 }

// Drain waits until nothing that a failed job has enqueued can run any more. It returns the error of that work.
func (j *Job) Drain() error {
	err := j.partialGraph
	for i := range j.lease.Lanes {
		if !j.device.pool.Holds(&j.lease, i) { // its work has ended, and the stream may now have another job's
			continue
		}
		future := j.lease.Lanes[i].Stream.Future()
		<-future.Done()
		err = cmp.Or(err, future.Err())
	}
	return err
}

// Settle is called once for the job's result, and once for each of its watches. It reports whether that was the last, in
// which case the caller must call Finish.
func (j *Job) Settle() (last bool) { return j.pending.Add(-1) == 0 }

// Finish gives back the job's streams, once its work has ended.
func (j *Job) Finish() {
	j.behind = nil // or it would keep that job's graph alive
	if j.blocking > 0 {
		j.device.device.ReleaseBlockingRecords(j.blocking)
	}
	j.device.pool.Release(&j.lease)
}

// ReturnEvents gives back the job's events once its run has ended. Until then, other jobs may wait for them.
func (j *Job) ReturnEvents() {
	d := j.device.device
	if len(j.events) > 0 {
		d.Events(j.blocking > 0).Return(j.events...)
	}
	if len(j.timers) > 0 {
		d.TimingEvents().Return(j.timers...)
	}
	j.events, j.timers, j.blocking = j.events[:0], j.timers[:0], 0
}

// Reset forgets a run that has ended, so that the job keeps nothing of it alive.
func (j *Job) Reset() { j.Request, j.cursor, j.direct = Request{}, cursor{}, directLaunch{} }
