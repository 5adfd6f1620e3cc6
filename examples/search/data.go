package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// The largest data.
const (
	maxDim    = 1 << 16
	maxValues = 1 << 30
)

// dataset is vectors of bytes, one after another.
type dataset struct {
	dim    int
	values []uint8
}

func (d dataset) count() int { return len(d.values) / d.dim }

func (d dataset) vector(i int) []float64 {
	v := make([]float64, d.dim)
	for j := range v {
		v[j] = float64(d.values[i*d.dim+j])
	}
	return v
}

func checkSize(count, dim int) error {
	if count < 1 || dim < 1 || dim > maxDim || count > maxValues/dim {
		return fmt.Errorf("%d vectors of %d values are out of range: there must be some, of at most %d values, and %d in all", count, dim, maxDim, maxValues)
	}
	return nil
}

func randomData(count, dim int, seed byte) (dataset, error) {
	if err := checkSize(count, dim); err != nil {
		return dataset{}, err
	}
	d := dataset{dim, make([]uint8, count*dim)}
	_, err := rand.NewChaCha8([32]byte{seed}).Read(d.values)
	return d, err
}

// readFashionMNIST returns the training pictures to search in, and the test pictures to ask with.
func readFashionMNIST(dir string) (data, queries dataset, err error) {
	if data, err = readIDX(filepath.Join(dir, "train-images-idx3-ubyte.gz")); err == nil {
		queries, err = readIDX(filepath.Join(dir, "t10k-images-idx3-ubyte.gz"))
	}
	if err == nil && data.dim != queries.dim {
		err = fmt.Errorf("the training pictures in %q have %d pixels, and the test pictures %d", dir, data.dim, queries.dim)
	}
	return data, queries, err
}

// readIDX reads pictures in the IDX format, compressed by gzip.
func readIDX(path string) (d dataset, err error) {
	file, err := os.Open(path)
	if err != nil {
		return d, err
	}
	defer file.Close()
	defer func() {
		if err != nil {
			err = fmt.Errorf("%q: %w", path, err)
		}
	}()
	r, err := gzip.NewReader(bufio.NewReader(file))
	if err != nil {
		return d, err
	}
	var header struct{ Magic, Count, Rows, Cols int32 }
	if err := binary.Read(r, binary.BigEndian, &header); err != nil || header.Magic != 0x803 || header.Rows < 0 {
		return d, errors.New("it does not start as an IDX file of pictures does")
	}
	d.dim = int(header.Rows) * int(header.Cols)
	if err := checkSize(int(header.Count), d.dim); err != nil {
		return d, err
	}
	want := int(header.Count) * d.dim
	if d.values, err = io.ReadAll(io.LimitReader(r, int64(want)+1)); err == nil && len(d.values) != want {
		err = fmt.Errorf("its header promises %d bytes of pictures, and it has more or fewer", want)
	}
	return d, err
}

// bruteForce is the reference: it subtracts, squares and sorts, on the host.
func (d dataset) bruteForce(q query) []neighbour {
	all := make([]neighbour, d.count())
	for i := range all {
		distance := 0.0
		for j, v := range d.values[i*d.dim:][:d.dim] {
			distance += (float64(v) - q.vector[j]) * (float64(v) - q.vector[j])
		}
		all[i] = neighbour{i, distance}
	}
	slices.SortStableFunc(all, func(a, b neighbour) int { return cmp.Compare(a.Distance, b.Distance) })
	return slices.Clone(all[:q.k])
}
