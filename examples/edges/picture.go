package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"image"
	imagedraw "image/draw"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/disintegration/imaging"
)

// The largest input. That many pixels are also the most that are in flight together.
const (
	maxPixels    = 1 << 28
	maxFileBytes = 1 << 30
)

// picture is one input file.
type picture struct {
	input, output string
	width, height int // once it has been inspected
}

// listPictures finds the JPEG and PNG files in a folder. A result is named after all of its input's name, so
// a.jpg and a.png do not collide.
func listPictures(in, out string) ([]*picture, error) {
	entries, err := os.ReadDir(in)
	if err != nil {
		return nil, err
	}
	var pictures []*picture
	for _, e := range entries {
		switch strings.ToLower(filepath.Ext(e.Name())) {
		case ".jpg", ".jpeg", ".jpe", ".jfif", ".png":
			if !e.IsDir() {
				pictures = append(pictures, &picture{input: filepath.Join(in, e.Name()), output: filepath.Join(out, e.Name()+".png")})
			}
		}
	}
	if len(pictures) == 0 {
		return nil, fmt.Errorf("there is no JPEG or PNG file in %q", in)
	}
	return pictures, nil
}

// inspect reads only the header, so a picture that is too large is refused before it takes any memory.
func (p *picture) inspect() error {
	info, err := os.Stat(p.input)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() > maxFileBytes:
		return fmt.Errorf("it is too large: it has %d bytes, and the limit is %d", info.Size(), maxFileBytes)
	}
	file, err := os.Open(p.input)
	if err != nil {
		return err
	}
	defer file.Close()
	config, _, err := image.DecodeConfig(bufio.NewReader(file))
	switch pixels := int64(config.Width) * int64(config.Height); {
	case err != nil:
		return fmt.Errorf("it is not a readable JPEG or PNG: %w", err)
	case pixels == 0:
		return errors.New("it has no pixels")
	case pixels > maxPixels:
		return fmt.Errorf("it is too large: it has %d by %d pixels, and the limit is %d in all", config.Width, config.Height, maxPixels)
	}
	p.width, p.height = config.Width, config.Height
	return nil
}

// decode writes the picture, turned upright as its camera asks, into rgba.
func (p *picture) decode(ctx context.Context, rgba []uint8) (width, height int, err error) {
	file, err := os.Open(p.input)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	img, err := imaging.Decode(bufio.NewReader(cancellable{ctx, file}), imaging.AutoOrientation(true))
	if err != nil {
		return 0, 0, err
	}
	width, height = img.Bounds().Dx(), img.Bounds().Dy()
	if width*height != p.width*p.height {
		return 0, 0, errors.New("the file changed while it was being read")
	}
	dst := &image.RGBA{Pix: rgba[:4*width*height], Stride: 4 * width, Rect: image.Rect(0, 0, width, height)}
	imagedraw.Draw(dst, dst.Rect, img, img.Bounds().Min, imagedraw.Src)
	return width, height, nil
}

// cancellable lets Ctrl-C cut a long decode short.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// writePNG leaves either the whole file or none.
func writePNG(path string, img image.Image) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".edges-*")
	if err != nil {
		return err
	}
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	err = errors.Join(encoder.Encode(file, img), file.Chmod(0o644), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
