package sched

import (
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/ir"
	"github.com/braid/braid/internal/launch"
	"github.com/braid/braid/internal/replay"
	"github.com/braid/braid/internal/streams"
)

// ChooseGraph implements launch.Owner. It stops at the first choice that cannot be replayed. The rest are then made as their
// turns come on the stream, and so the failure of one is reported in its turn.
func (s *segmentRun) ChooseGraph(calls driver.Calls, stream *streams.Stream) (g *launch.Graph, timed bool) {
	fit := s.listChoices(func(id ir.OpID) *choice {
		if s.run.stopped() {
			return nil
		}
		return deviceTask{s, calls, id, &s.state.program.Ops[id], stream}.choose()
	})
	if !fit {
		return nil, false
	}
	if g, timed = s.variants.Choose(s.chosen, s.UsualGraphTime()); g == nil {
		return nil, false
	}
	for _, id := range s.segment.Lates {
		// If the driver refuses the update, streams have no such limits. If the cause is a fault, they meet it too.
		c := s.choiceOf(id)
		if c.refused = s.device.Core().Check(g.Update(calls, id, &c.work)) != nil; c.refused {
			return nil, false
		}
	}
	if s.run.stopped() {
		return nil, false
	}
	return g, timed
}

func (s *segmentRun) choiceOf(id ir.OpID) *choice {
	return &s.state.choices[s.state.program.Ops[id].LateIndex]
}

// listChoices puts what get returns for each Late task into s.chosen. It stops and reports false at a choice that is nil or cannot be
// replayed, and ahead of one that could take too much scratch memory.
func (s *segmentRun) listChoices(get func(ir.OpID) *choice) (fit bool) {
	s.chosen = s.chosen[:0]
	freeable := 0
	for _, id := range s.segment.Lates {
		if s.exceedsScratchBudget(&s.state.program.Ops[id], freeable) {
			return false
		}
		c := get(id)
		if c == nil || !c.replayable() {
			return false
		}
		s.chosen, freeable = append(s.chosen, replay.Choice{Form: c.form, Work: c.work}), freeable+c.freeable
	}
	return true
}

// GraphLaunched implements launch.Owner.
func (s *segmentRun) GraphLaunched(calls driver.Calls, stream *streams.Stream) {
	for _, id := range s.segment.Lates {
		deviceTask{s, calls, id, &s.state.program.Ops[id], stream}.freeScratch()
	}
}

// reportChoices lets replay learn from a run that has ended.
func (s *segmentRun) reportChoices(succeeded bool) {
	if s.variants != nil {
		fit := succeeded && s.listChoices(s.choiceOf)
		s.variants.RunEnded(succeeded, s.chosen, fit)
		clear(s.chosen)
	}
	for _, id := range s.segment.Lates {
		if c := s.choiceOf(id); succeeded {
			s.state.compiled.cache.NoteChoice(&s.state.program.Ops[id], replay.Choice{Form: c.form, Work: c.work})
		}
	}
}

// releaseChoices gives back what the segment's choices have borrowed.
func (s *segmentRun) releaseChoices(succeeded bool) {
	for _, id := range s.segment.Lates {
		c := s.choiceOf(id)
		for _, a := range c.held {
			a.Drop()
		}
		if c.stage.Bytes > 0 {
			s.device.Core().ReturnStaging(c.stage)
		}
		clear(c.held)
		if succeeded { // else the state serves no other run, and futures may still ask what was chosen
			*c = choice{held: c.held[:0]}
		}
	}
}
