package replay

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/braid/braid/internal/ir"
)

// This file has what Variants does between runs: it notes the choices, and builds and evicts variants.

// RunEnded learns from a run. If that has succeeded, choices are all that it made, and fit says that a replay could have had them.
func (vs *Variants) RunEnded(succeeded bool, choices []Choice, fit bool) {
	vs.WorkEnded()
	run := vs.run
	vs.run = variantRun{}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if succeeded {
		vs.noteLocked(choices, fit, run.chosen != nil)
	}
	complete := run.captures == nil || vs.checkCapturesLocked(run.captures, vs.closures(choices))
	started := succeeded && fit && run.learning && complete && vs.startBuildLocked(slices.Clone(choices), run.captures)
	if !started && run.captures != nil {
		run.captures.release()
	}
}

func (vs *Variants) noteLocked(choices []Choice, fit, replayed bool) {
	vs.runs++
	switch vs.unfit = !fit; {
	case vs.unfit:
		vs.reason = unfitChoice
	case replayed || slices.ContainsFunc(vs.all, func(v *variant) bool { return v.fits(choices) }):
		vs.novelRuns, vs.reason = 0, ""
	case len(choices) > 0:
		hash := hashOf(choices)
		if vs.novelRuns++; vs.seen[hash] {
			vs.novelRuns = 0
		}
		if len(vs.seen) == maxRemembered {
			clear(vs.seen)
		}
		if vs.seen[hash] = true; !vs.building && vs.runs > vs.retryAt {
			vs.reason = awaitsRepeat
		}
	}
}

// checkCapturesLocked reports whether a run has captured all its closures.
func (vs *Variants) checkCapturesLocked(captured *captures, closures int) (complete bool) {
	for id, err := range captured.failures {
		if op := &vs.builder.program.Ops[id]; op.Kind != ir.DeviceFunc {
			vs.failLocked(obstacle{"could not be captured", op, err}.String(), vs.runs)
		} else if vs.builder.cache.noteCaptureFailure(op, err) {
			vs.retryAt = max(vs.retryAt, vs.runs+maxRetryDelay) // the next version has the closure set apart
		}
	}
	for id := range captured.ops { // each variant captures anew, so failures by chance would else add up
		delete(vs.builder.cache.learnt.captureFailures, vs.builder.program.Ops[id].Spec)
	}
	return len(captured.ops) == closures
}

// failLocked makes the segment build nothing for as many runs as it has had, or for maxRetryDelay.
func (vs *Variants) failLocked(reason string, runs int) {
	vs.reason, vs.retryAt = reason, runs+min(runs+1, maxRetryDelay)
}

func (vs *Variants) startBuildLocked(choices []Choice, captured *captures) bool {
	vs.evictLocked()
	m, runs := vs.builder.manager, vs.runs
	vs.building = m.inBackground(func() {
		v, err := vs.build(choices, captured)
		if captured != nil && err == nil {
			m.keep(vs.builder.cache, captured, 0)
		} else if captured != nil {
			captured.release()
		}
		vs.mu.Lock()
		defer vs.mu.Unlock()
		if vs.building = false; err != nil {
			vs.failLocked(fmt.Sprintf("building failed, and will be tried again after more runs: %v", err), runs)
			return
		}
		v.usedAt, vs.all, vs.latest, vs.reason = runs, append(vs.all, v), v, ""
	})
	if vs.building && vs.reason != "" {
		vs.reason = beingBuilt
	}
	return vs.building
}

// evictLocked makes room for one more variant. It spares those of which another layout is being built.
func (vs *Variants) evictLocked() {
	if len(vs.all) < max(min(maxVariants, maxVariantNodes/len(vs.segment.Nodes)), maxCopies) {
		return
	}
	idle := slices.DeleteFunc(slices.Clone(vs.all), func(v *variant) bool { return v.tuner.isBuilding() })
	if len(idle) == 0 {
		return
	}
	oldest := slices.MinFunc(idle, func(a, b *variant) int { return cmp.Compare(a.usedAt, b.usedAt) })
	vs.all = slices.DeleteFunc(vs.all, func(v *variant) bool { return v == oldest })
	if oldest.release(vs.builder.manager); oldest.captures != nil {
		vs.builder.manager.release(oldest.captures)
	}
}
