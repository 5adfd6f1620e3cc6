package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
)

// Varying is work that follows variables or scratch memory. Freezing makes its task a Late task, which declares what it infers.
type Varying struct {
	sizes []sizing

	// It has either these two, or a launch.
	make   func(context.Context) (*Task, error)
	uses   []core.Use
	launch *varyingLaunch
}

// sizing gives scratch memory one element for each index of a range.
type sizing struct {
	scratch core.Use
	by      Range
}

// NewVarying returns a task that does the work of what fn returns in each run. fn touches only uses.
func NewVarying(name string, fn func(context.Context) (*Task, error), uses ...core.Use) *Task {
	spec := Spec{Name: name, Varying: &Varying{make: fn, uses: uses}}
	for _, u := range uses {
		if u.Err() != nil {
			spec.Fail(errors.New("a buffer or a pointer is nil"))
		}
	}
	return NewTask(spec)
}

func (v *Varying) arguments() []core.Use {
	if v.launch != nil {
		return v.launch.uses()
	}
	return slices.Clip(v.uses)
}

func (v *Varying) allUses() []core.Use {
	uses := v.arguments()
	for _, s := range v.sizes {
		uses = append(append(uses, s.scratch.As(driver.Out)), usesOf(s.by)...)
	}
	return uses
}

func (v *Varying) choose(ctx context.Context) (*Task, error) {
	for _, s := range v.sizes {
		n, _, err := extents(ctx, s.by)
		if err == nil {
			err = s.scratch.Resize(ctx, n)
		}
		if err != nil {
			return nil, fmt.Errorf("its Size: %w", err)
		}
	}
	if v.launch != nil {
		return v.launch.choose(ctx)
	}
	return v.make(ctx)
}

// becomeLate is part of freezing.
func (s *Spec) becomeLate() {
	if s.Varying != nil && s.Late == nil {
		s.Late, s.Uses = s.Varying.choose, slices.Concat(s.Varying.allUses(), s.Uses)
	}
}

// Resolve takes what a Late task's function has returned. If that varies, it returns the work that it has in the run of ctx.
func Resolve(ctx context.Context, t *Task) (*Task, error) {
	if t == nil {
		return nil, nil //nolint:nilnil // which Chosen refuses
	}
	t.mu.Lock()
	spec := &t.spec
	varying, refused := spec.Varying, spec.Err != nil || len(spec.After)+len(spec.Limits) > 0
	t.mu.Unlock()
	if varying == nil || refused {
		return t, nil
	}
	return varying.choose(ctx)
}

// Size makes the task give scratch memory a length.
func (s *Spec) Size(scratch core.Use, by Range) error {
	switch {
	case by.err != nil:
		return by.err
	case !scratch.IsScratch():
		return errors.New("only scratch memory can be given a length: for a buffer, use its Slice")
	case s.Varying == nil || !slices.ContainsFunc(s.Varying.arguments(), func(u core.Use) bool { return u.Scratch() == scratch.Scratch() && u.Mode() != driver.In }):
		return errors.New("the scratch memory is not an argument that the task writes")
	}
	s.Varying.sizes = append(s.Varying.sizes, sizing{scratch, by})
	return nil
}
