package main

import (
	"bytes"
	"image"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// withOrientation returns a JPEG file with an EXIF segment whose only tag is the orientation.
func withOrientation(file []byte, value byte) []byte {
	const head, tail = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00", "\x00\x00\x00\x00\x00\x00"
	return slices.Insert(slices.Clone(file), 2, slices.Concat([]byte(head), []byte{value}, []byte(tail))...)
}

func TestEachOrientationIsTurnedUpright(t *testing.T) {
	stored := &image.Gray{Pix: []byte("abcdef"), Stride: 3, Rect: image.Rect(0, 0, 3, 2)}
	file := asJPEG(t, stored)
	for value, want := range map[byte][]string{
		1: {"abc", "def"}, 2: {"cba", "fed"}, 3: {"fed", "cba"}, 4: {"def", "abc"},
		5: {"ad", "be", "cf"}, 6: {"da", "eb", "fc"}, 7: {"fc", "eb", "da"}, 8: {"cf", "be", "ad"},
		0: {"abc", "def"}, 9: {"abc", "def"},
	} {
		o := readOrientation(bytes.NewReader(withOrientation(file, value)), "jpeg")
		upright := image.NewRGBA(image.Rectangle{Max: o.size(stored.Rect.Size())})
		o.draw(upright, stored)
		got := make([]string, upright.Rect.Dy())
		for i := 0; i < len(upright.Pix); i += 4 {
			got[i/upright.Stride] += string(upright.Pix[i : i+1])
		}
		assert.Equal(t, want, got, "orientation %d", value)
	}
}

func TestDamagedEXIFDataTurnsNothing(t *testing.T) {
	file := withOrientation(asJPEG(t, image.NewGray(small)), 6)
	copy(file[16:], "\xff\xff\xff\xf0") // the offset of the tags
	assert.Equal(t, orientations[1], readOrientation(bytes.NewReader(file), "jpeg"))
	assert.Equal(t, orientations[1], readOrientation(bytes.NewReader(file), "gif"))
}
