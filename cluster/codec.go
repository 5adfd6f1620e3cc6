package cluster

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
)

// The encodings of a payload.
const (
	encodingRaw     = "raw"
	encodingGob     = "gob"
	encodingCustom  = "custom"
	encodingFailure = "failure" // a result that is an error
)

// codec is the user's Codec, or zero.
type codec struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func encodingOf[T any](c codec) string {
	if c.marshal != nil {
		return encodingCustom
	}
	if _, raw := any((*T)(nil)).(*[]byte); raw {
		return encodingRaw
	}
	return encodingGob
}

func encode[T any](c *config, v T) (m message, err error) {
	m.encoding = encodingOf[T](c.codec)
	err = recovered(func() (err error) {
		switch m.encoding {
		case encodingCustom:
			m.body, err = c.codec.marshal(v)
		case encodingRaw:
			m.body = any(v).([]byte)
		default:
			if p := reflect.ValueOf(&v).Elem(); p.Kind() == reflect.Pointer && p.IsNil() {
				return errors.New("gob cannot carry a nil pointer")
			}
			var b bytes.Buffer
			err = gob.NewEncoder(&b).Encode(&v)
			m.body = b.Bytes()
		}
		return err
	})
	if err != nil {
		return m, fmt.Errorf("encoding a %T: %w", v, err)
	}
	return m, checkSize(uint64(len(m.body)), c.maxBytes)
}

func decode[T any](c *config, m message) (T, error) {
	var v, zero T
	if want := encodingOf[T](c.codec); m.encoding != want {
		return zero, fmt.Errorf("%w: its encoding is %.20q, but a %T needs %q: use the same types and Codec on both sides",
			ErrMalformed, m.encoding, v, want)
	}
	err := recovered(func() error {
		switch m.encoding {
		case encodingCustom:
			return c.codec.unmarshal(m.body, &v)
		case encodingRaw:
			v = any(m.body).(T)
			return nil
		default:
			return gob.NewDecoder(bytes.NewReader(m.body)).Decode(&v)
		}
	})
	if err != nil {
		return zero, fmt.Errorf("%w: decoding a %T: %w", ErrMalformed, v, err)
	}
	return v, nil
}

func checkSize(size uint64, limit int) error {
	if size > uint64(limit) {
		return fmt.Errorf("%w: %d bytes, and MaxBytes is %d", ErrTooLarge, size, limit)
	}
	return nil
}

// recovered turns a codec's panic into an error, so that one bad value does not end a worker.
func recovered(fn func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return fn()
}
