package core

import (
	"reflect"
	"sync"
)

// An argument has room for a small number, but not for its reflect.Type. So each type that is passed by value gets one.
var valueTypes = struct {
	ids  sync.Map   // from reflect.Type to uint32
	mu   sync.Mutex // guards byID, and is held while a number is given out
	byID []reflect.Type
}{byID: []reflect.Type{nil}}

var (
	int32ID, uint32ID, float32ID = typeID(reflect.TypeFor[int32]()), typeID(reflect.TypeFor[uint32]()), typeID(reflect.TypeFor[float32]())
	nullType                     = reflect.TypeOf(Null)
)

// typeID is never zero.
func typeID(t reflect.Type) uint32 {
	if id, known := valueTypes.ids.Load(t); known {
		return id.(uint32)
	}
	valueTypes.mu.Lock()
	defer valueTypes.mu.Unlock()
	id, known := valueTypes.ids.LoadOrStore(t, uint32(len(valueTypes.byID)))
	if !known {
		valueTypes.byID = append(valueTypes.byID, t)
	}
	return id.(uint32)
}

func typeOf(id uint32) reflect.Type {
	valueTypes.mu.Lock()
	defer valueTypes.mu.Unlock()
	return valueTypes.byID[id]
}
