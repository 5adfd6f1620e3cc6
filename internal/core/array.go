package core

import (
	"context"
	"fmt"
	"reflect"
)

// Array is a Buffer or a Scratch of T.
type Array[T any] interface {
	Access
	element() T
}

// typed gives Buffer and Scratch their method of Array. It also keeps those of different types from converting to each other.
type typed[T any] struct{ _ [0]*T }

func (typed[T]) element() (zero T) { return zero }

// IsScratch reports whether u stands for scratch memory in any run, rather than for a buffer.
func (u Use) IsScratch() bool { return u.isScratch }

// Current returns u, unless it is scratch memory. It then returns the same use of the buffer that this has in the run of ctx.
func (u Use) Current(ctx context.Context) (Use, error) {
	if !u.isScratch {
		return u, nil
	}
	scope, err := scratchScopeOf(ctx)
	if err != nil {
		return Use{}, err
	}
	a, err := scope.Current(u.Scratch())
	if err != nil {
		return Use{}, err
	}
	return a.asScratch().use().As(u.mode), nil
}

// Resize gives scratch memory n elements in the run of ctx, unless it has that many.
func (u Use) Resize(ctx context.Context, n int) error {
	if now, err := u.Current(ctx); err == nil && now.bytes/int(now.Elem().Size()) == n {
		return nil
	}
	_, err := u.Scratch().alloc(ctx, n)
	return err
}

// SizeResult gives scratch memory one element in the run of ctx, unless it has some.
func (u Use) SizeResult(ctx context.Context) error {
	if now, err := u.Current(ctx); err == nil && now.bytes > 0 {
		return nil
	}
	return u.Resize(ctx, 1)
}

// Current returns the buffer that a is, or that it has in the run of ctx.
func Current[T any](ctx context.Context, a Array[T]) (*Buffer[T], error) {
	u, err := UseOf(a).Current(ctx)
	if err != nil {
		return nil, err
	}
	if u.view == nil {
		return nil, errNilBuffer
	}
	b := &Buffer[T]{view: *u.view}
	if b.whole == nil {
		b.whole = u.view
	}
	return b, nil
}

// Destination returns room for n elements: scratch memory that it has resized, or the start of a buffer.
func Destination[T any](ctx context.Context, a Array[T], n int) (*Buffer[T], error) {
	if u := UseOf(a); u.isScratch {
		if err := u.Resize(ctx, n); err != nil {
			return nil, err
		}
	}
	b, err := Current(ctx, a)
	if err != nil {
		return nil, err
	}
	if n > b.Len() {
		return nil, fmt.Errorf("the source has %d elements, and the destination only %d: use a larger buffer, or scratch memory", n, b.Len())
	}
	return b.Slice(0, n), nil
}

// StandIn returns a buffer of one element, with no memory, for checking a launch that has the scratch memory a as an argument.
func StandIn(a Access) (Access, error) {
	u := UseOf(a)
	key := u.Scratch()
	size, err := bufferBytes(key.elem, 1)
	v := &view{alloc: &Allocation{device: key.device, scratch: key}, bytes: size, elem: key.elem}
	if _, declared := a.(Use); declared {
		return v.use().As(u.mode), err
	}
	return v, err
}

// GoVariable is a Go variable that a task reads in each run.
type GoVariable struct {
	variable
	Value reflect.Value // which is invalid for a nil pointer
}

// variable has no exported methods.
type variable struct{ memory Use }

func (v variable) use() Use { return v.memory }

// VariableAt takes a pointer, which may be nil.
func VariableAt(pointer reflect.Value) GoVariable {
	if pointer.IsNil() {
		return GoVariable{}
	}
	memory := Use{slice: pointer.UnsafePointer(), bytes: int(pointer.Elem().Type().Size()), useTraits: useTraits{isMem: true, isVariable: true}}
	return GoVariable{variable{memory}, pointer.Elem()}
}

// IsVariable reports whether u is that of a GoVariable.
func (u Use) IsVariable() bool { return u.isVariable }
