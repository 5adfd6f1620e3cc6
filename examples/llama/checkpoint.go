package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
)

// The limits on a model, which are well above Llama 2's largest.
const (
	maxDim        = 1 << 15
	maxHidden     = 1 << 17
	maxLayers     = 256
	maxHeadSize   = 1024
	maxVocabulary = 1 << 20
	maxSequence   = 1 << 24
)

// config is the header of a model.
type config struct {
	dim, hidden, layers, heads, kvHeads, vocabulary, sequence int
	ownClassifier                                             bool // else the embeddings serve
}

func (c config) headSize() int { return c.dim / c.heads }

func (c config) check() error {
	for _, field := range []struct {
		name               string
		value, least, most int
	}{
		{"dim", c.dim, 2, maxDim}, {"hidden size", c.hidden, 1, maxHidden}, {"number of layers", c.layers, 1, maxLayers},
		{"number of heads", c.heads, 1, c.dim}, {"number of key-value heads", c.kvHeads, 1, c.heads},
		{"vocabulary size", c.vocabulary, firstByte, maxVocabulary}, {"longest sequence", c.sequence, 1, maxSequence},
	} {
		if field.value < field.least || field.value > field.most {
			return fmt.Errorf("its %s is %d, and must be from %d to %d", field.name, field.value, field.least, field.most)
		}
	}
	switch {
	case c.dim%(2*c.heads) != 0 || c.headSize() > maxHeadSize:
		return fmt.Errorf("its dim of %d does not give each of %d heads an even size of at most %d", c.dim, c.heads, maxHeadSize)
	case c.heads%c.kvHeads != 0:
		return fmt.Errorf("its %d heads are no multiple of its %d key-value heads", c.heads, c.kvHeads)
	}
	return nil
}

// tensor is a matrix in a checkpoint, stored by rows. If each layer has one, those follow each other.
type tensor struct {
	offset     int64 // in floats, from the header's end
	rows, cols int
}

func (t tensor) ofLayer(layer int) tensor {
	t.offset += int64(layer) * int64(t.rows) * int64(t.cols)
	return t
}

// contents says where a checkpoint's tensors are.
type contents struct {
	embeddings, attentionNorm, q, k, v, o, feedForwardNorm, w1, w2, w3, finalNorm, classifier tensor
	floats                                                                                    int64 // in all
}

func (c config) contents() (all contents) {
	next := func(count, rows, cols int) tensor {
		t := tensor{all.floats, rows, cols}
		all.floats = t.ofLayer(count).offset
		return t
	}
	n, kv := c.layers, c.kvHeads*c.headSize()
	all.embeddings, all.attentionNorm = next(1, c.vocabulary, c.dim), next(n, 1, c.dim)
	all.q, all.k, all.v, all.o = next(n, c.dim, c.dim), next(n, kv, c.dim), next(n, kv, c.dim), next(n, c.dim, c.dim)
	all.feedForwardNorm = next(n, 1, c.dim)
	all.w1, all.w2, all.w3 = next(n, c.hidden, c.dim), next(n, c.dim, c.hidden), next(n, c.hidden, c.dim)
	all.finalNorm, all.classifier = next(1, 1, c.dim), all.embeddings
	next(2, c.sequence, c.headSize()/2) // tables that nothing uses
	if c.ownClassifier {
		all.classifier = next(1, c.vocabulary, c.dim)
	}
	return all
}

// checkpoint is a model whose tensors are read one at a time, so that the host need not hold them all.
type checkpoint struct {
	config
	read func(tensor) ([]float32, error)
}

const headerBytes = 7 * 4

// openCheckpoint reads a model's header, and checks the file's size against it.
func openCheckpoint(file *os.File) (checkpoint, error) {
	c, err := readHeader(file)
	if err != nil {
		return checkpoint{}, fmt.Errorf("%s is not a model in llama2.c's format of float32: %w", file.Name(), err)
	}
	return checkpoint{c, func(t tensor) ([]float32, error) {
		values := make([]float32, t.rows*t.cols)
		return values, binary.Read(io.NewSectionReader(file, headerBytes+4*t.offset, 4*int64(len(values))), binary.LittleEndian, values)
	}}, nil
}

func readHeader(file *os.File) (c config, err error) {
	var h [7]int32
	if err := binary.Read(file, binary.LittleEndian, &h); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return c, fmt.Errorf("it is truncated within its header of %d bytes", headerBytes)
	} else if err != nil {
		return c, err
	}
	c = config{int(h[0]), int(h[1]), int(h[2]), int(h[3]), int(h[4]), max(int(h[5]), -int(h[5])), int(h[6]), h[5] < 0}
	if err := c.check(); err != nil {
		return c, fmt.Errorf("by its header, %w", err)
	}
	info, err := file.Stat()
	if err != nil {
		return c, err
	}
	switch want := headerBytes + 4*c.contents().floats; {
	case info.Size() < want:
		return c, fmt.Errorf("it is truncated: it has %d bytes, and its header calls for %d", info.Size(), want)
	case info.Size() > want:
		return c, fmt.Errorf("it has %d bytes, and its header calls for only %d", info.Size(), want)
	}
	return c, nil
}

// randomCheckpoint returns a model that has the same random weights each time.
func randomCheckpoint(c config) checkpoint {
	return checkpoint{c, func(t tensor) ([]float32, error) {
		random, values := rand.NewPCG(uint64(t.offset), 1), make([]float32, t.rows*t.cols)
		mean, spread := float32(0), float32(2/math.Sqrt(float64(t.cols)))
		if t.rows == 1 { // a norm's weights
			mean = 1
		}
		for i := range values {
			values[i] = mean + spread*float32(int32(random.Uint64()))/math.MaxInt32
		}
		return values, nil
	}}
}
