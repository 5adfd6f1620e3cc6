package main

import (
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const sampleCount = 24

// writeSamples draws pictures of overlapping discs into a folder.
func writeSamples(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var group errgroup.Group
	for i := range sampleCount {
		group.Go(func() error { return writePNG(filepath.Join(dir, fmt.Sprintf("discs-%02d.png", i+1)), sample(i)) })
	}
	return group.Wait()
}

func sample(seed int) image.Image {
	const width, height = 480, 320
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var palette color.Palette
	for range 16 {
		palette = append(palette, color.RGBA{uint8(random.IntN(256)), uint8(random.IntN(256)), uint8(random.IntN(256)), 255})
	}
	img := image.NewPaletted(image.Rect(0, 0, width, height), palette)
	for shade := 1; shade < len(palette); shade++ {
		cx, cy, radius := random.IntN(width), random.IntN(height), 20+random.IntN(80)
		for dy := -radius; dy <= radius; dy++ {
			for dx := -radius; dx <= radius; dx++ {
				if dx*dx+dy*dy <= radius*radius {
					img.SetColorIndex(cx+dx, cy+dy, uint8(shade))
				}
			}
		}
	}
	return img
}
