package dag

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/braid/braid/internal/core"
	"github.com/braid/braid/internal/driver"
	"github.com/braid/braid/internal/gokernel"
)

// NewLaunchTask is NewTask for a kernel. It is the commonest task, so it is built in its place.
func NewLaunchTask(k *core.Kernel, dims *driver.Dims, args []any) *Task {
	t := &Task{made: true}
	if t.spec.Name = "launch"; k != nil {
		t.spec.Name = k.Name
	}
	if t.spec.Err = t.spec.Work.SetLaunch(k, dims, args); t.spec.Err != nil && slices.ContainsFunc(args, varies) {
		l := &varyingLaunch{kernel: k, dims: *dims, args: slices.Clone(args)}
		if t.spec.Err = l.inferUses(); t.spec.Err == nil {
			t.spec.Varying = &Varying{launch: l}
		}
	}
	return t
}

// NewRangeTask is NewLaunchTask for a Go kernel that takes an Index or an Index2. indices is gpu.Indices2.
func NewRangeTask(k *core.Kernel, over Range, indices func(width, height int) driver.Dims, args []any) *Task {
	if over.err != nil {
		return NewTask(Spec{Name: k.Name, Err: over.err})
	}
	dims := indices(over.width, over.height)
	t := NewLaunchTask(k, &dims, args)
	if over.varying != nil {
		t.spec.Fail(t.spec.follow(over, indices))
	}
	return t
}

// Length is an argument that is the size of a range, as a number of some type.
type Length struct {
	Of   Range
	Type reflect.Type
}

func varies(arg any) bool {
	switch arg := arg.(type) {
	case Length, core.GoVariable:
		return true
	case core.Access:
		return core.UseOf(arg).IsScratch()
	}
	return false
}

// varyingLaunch is a launch that is made anew in each run.
type varyingLaunch struct {
	kernel *core.Kernel
	dims   driver.Dims
	// args holds values, a core.Use for each buffer or scratch memory, core.Variables and Lengths. If packed is not nil, it has
	// the arguments instead.
	args   []any
	packed *core.Work
	// If dimsFor is not nil, it gives the geometry for the extents of over.
	over    Range
	dimsFor func(width, height int) driver.Dims
}

// inferUses checks the arguments, by making the launch with a stand-in for each that varies.
func (l *varyingLaunch) inferUses() error {
	trial := slices.Clone(l.args)
	for i, arg := range l.args {
		var err error
		switch arg := arg.(type) {
		case Length:
			trial[i], err = reflect.Zero(arg.Type).Interface(), arg.Of.err
		case core.GoVariable:
			trial[i], err = zeroOf(arg)
		case core.Access:
			if varies(arg) {
				trial[i], err = core.StandIn(arg)
			}
		}
		if err != nil {
			return fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	w, err := core.NewLaunch(l.kernel, l.dims, trial)
	if err != nil {
		return err
	}
	for i, arg := range trial {
		if _, isBuffer := arg.(core.Access); !isBuffer {
			continue
		}
		inferred := w.Uses[0]
		if given := core.UseOf(l.args[i].(core.Access)); given.IsScratch() {
			inferred = given.As(inferred.Mode())
		}
		l.args[i], w.Uses = inferred, w.Uses[1:]
	}
	return nil
}

func zeroOf(v core.GoVariable) (any, error) {
	switch {
	case !v.Value.IsValid():
		return nil, errors.New("the pointer to its variable is nil")
	case v.Value.Kind() == reflect.Pointer || v.Value.Kind() == reflect.Interface:
		return nil, fmt.Errorf("its variable is of type %v, and only numbers, and arrays and structs of them, can be followed: "+
			"to choose among buffers, use graph.Late", v.Value.Type())
	}
	return reflect.Zero(v.Value.Type()).Interface(), nil
}

func (l *varyingLaunch) uses() (uses []core.Use) {
	if l.packed != nil {
		uses = slices.Clone(l.packed.Uses)
	}
	for _, arg := range l.args {
		switch arg := arg.(type) {
		case core.Use:
			uses = append(uses, arg)
		case core.GoVariable:
			uses = append(uses, core.UseOf(arg).As(driver.In))
		case Length:
			uses = append(uses, usesOf(arg.Of)...)
		}
	}
	return append(uses, usesOf(l.over)...)
}

func (l *varyingLaunch) choose(ctx context.Context) (*Task, error) {
	args := make([]any, len(l.args))
	for i := range args {
		var err error
		if args[i], err = l.argument(ctx, i); err != nil {
			return nil, fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	dims := l.dims
	if l.dimsFor != nil {
		width, height, err := extents(ctx, l.over)
		if err != nil {
			return nil, err
		}
		dims = l.dimsFor(width, height)
	}
	if l.packed == nil {
		return NewLaunchTask(l.kernel, &dims, args), nil
	}
	w, err := l.packed.WithDims(dims)
	return NewTask(Spec{Name: l.kernel.Name, Work: w}), err
}

// argument returns one as it is in the run of ctx.
func (l *varyingLaunch) argument(ctx context.Context, i int) (any, error) {
	switch arg := l.args[i].(type) {
	case core.GoVariable:
		return arg.Value.Interface(), nil
	case Length:
		n, _, err := extents(ctx, arg.Of)
		value := reflect.ValueOf(n).Convert(arg.Type)
		if err == nil && value.Convert(reflect.TypeFor[int]()).Int() != int64(n) {
			err = fmt.Errorf("the length %d is too large for %v", n, arg.Type)
		}
		return value.Interface(), err
	case core.Use:
		if params := l.kernel.GoParams(); arg.IsScratch() && params != nil && params[i].Use == gokernel.Reduction {
			if err := arg.SizeResult(ctx); err != nil {
				return nil, err
			}
		}
		return arg.Current(ctx)
	default:
		return arg, nil
	}
}

// varyingLaunch returns the task's launch, which varies from now on.
func (s *Spec) varyingLaunch() (*varyingLaunch, error) {
	switch {
	case s.Varying != nil && s.Varying.launch != nil:
		return s.Varying.launch, nil
	case s.Work.Kernel == nil || s.Work.IsFill():
		return nil, errors.New("the task is not a launch")
	}
	l := &varyingLaunch{kernel: s.Work.Kernel, dims: s.Work.Dims()}
	if s.Work.IsGoKernel() {
		l.args = s.Work.GoArgs()
	} else {
		l.packed = new(s.Work)
	}
	s.Work, s.Varying = core.Work{}, &Varying{launch: l}
	return l, nil
}

func (s *Spec) follow(over Range, dimsFor func(width, height int) driver.Dims) error {
	l, err := s.varyingLaunch()
	if err == nil {
		l.over, l.dimsFor = over, dimsFor
	}
	return err
}

// Cover gives a launch enough of its blocks, along x, to have a thread for each index of a range.
func (s *Spec) Cover(over Range) error {
	if over.err != nil {
		return over.err
	}
	l, err := s.varyingLaunch()
	if err != nil {
		return err
	}
	if l.dimsFor != nil {
		return errors.New("the task follows a range already")
	}
	return s.follow(over, func(n, _ int) driver.Dims {
		dims, block := l.dims, max(l.dims.Block[0], 1)
		dims.Grid[0] = n/block + min(n%block, 1)
		return dims
	})
}

// Bind makes a parameter of a Go kernel follow the variable that pointer points to.
func (s *Spec) Bind(param string, pointer any) error {
	l, err := s.varyingLaunch()
	if err != nil {
		return err
	}
	params := l.kernel.GoParams()
	i := slices.IndexFunc(params, func(p gokernel.Param) bool { return p.Name == param && p.Use == gokernel.Value })
	switch {
	case params == nil:
		return errors.New("only a Go kernel's parameters have names: pass graph.Var to Launch")
	case i < 0:
		return errors.New("the kernel has no parameter of that name which is a number, an array or a struct")
	case reflect.TypeOf(pointer) != reflect.PointerTo(gokernel.TypeOf(&params[i])):
		return fmt.Errorf("it takes a *%v, and was given a %T", gokernel.TypeOf(&params[i]), pointer)
	case core.IsNil(pointer):
		return errors.New("the pointer is nil")
	}
	l.args[i] = core.VariableAt(reflect.ValueOf(pointer))
	return nil
}

// Override gives u's mode to each buffer of a launch that lies within u.
func (s *Spec) Override(u core.Use) error {
	if s.Varying == nil || s.Varying.launch == nil {
		return s.Work.Override(u)
	}
	l, err := s.Varying.launch, core.ErrCoversNothing
	if l.packed != nil {
		return l.packed.Override(u)
	}
	for i, arg := range l.args {
		if arg, ok := arg.(core.Use); ok && u.Covers(arg) {
			l.args[i], err = arg.As(u.Mode()), nil
		}
	}
	return err
}
