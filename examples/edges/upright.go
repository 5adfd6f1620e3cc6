package main

import (
	"image"
	"io"

	"github.com/bep/imagemeta"
	xdraw "golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
)

// orientation says where a stored pixel (x, y) goes when the picture is upright: to (xx·x + xy·y, yx·x + yy·y), apart
// from a shift.
type orientation struct{ xx, xy, yx, yy int }

// orientations is indexed by the value of EXIF's tag, from 1 to 8.
var orientations = map[uint16]orientation{
	1: {1, 0, 0, 1}, 2: {-1, 0, 0, 1}, 3: {-1, 0, 0, -1}, 4: {1, 0, 0, -1},
	5: {0, 1, 1, 0}, 6: {0, -1, 1, 0}, 7: {0, -1, -1, 0}, 8: {0, 1, -1, 0},
}

// readOrientation takes a file in a format that image.Decode has named. As in any viewer, a picture whose EXIF data is
// missing or damaged stays as it is stored.
func readOrientation(file io.ReadSeeker, format string) orientation {
	found := orientations[1]
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: file, ImageFormat: map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG}[format], Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Namespace == "IFD0" && tag.Tag == "Orientation" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			value, _ := tag.Value.(uint16)
			if o, valid := orientations[value]; valid {
				found = o
			}
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

// size returns the upright size of a picture.
func (o orientation) size(stored image.Point) image.Point {
	if o.xx == 0 {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// draw turns src upright into dst, which has the upright size and starts at the origin.
func (o orientation) draw(dst *image.RGBA, src image.Image) {
	from := src.Bounds()
	if o == orientations[1] {
		xdraw.Draw(dst, dst.Rect, src, from.Min, xdraw.Src)
		return
	}
	to := image.Rect(o.xx*from.Min.X+o.xy*from.Min.Y, o.yx*from.Min.X+o.yy*from.Min.Y, o.xx*from.Max.X+o.xy*from.Max.Y, o.yx*from.Max.X+o.yy*from.Max.Y)
	matrix := f64.Aff3{float64(o.xx), float64(o.xy), float64(-to.Min.X), float64(o.yx), float64(o.yy), float64(-to.Min.Y)}
	xdraw.NearestNeighbor.Transform(dst, matrix, src, from, xdraw.Src, nil)
}
