package main

import (
	_ "embed"

	"github.com/braid/braid/gpu"
)

// ptx is kernels.cu compiled, so the program needs only the driver.
//
//go:embed kernels.ptx
var ptx []byte

// sizes is the struct Sizes of kernels.cu.
type sizes struct{ width, height, smallWidth, smallHeight int32 }

var (
	resize    = &gpu.Kernel{Name: "resize", Image: ptx, Sim: simResize}
	blur      = &gpu.Kernel{Name: "blur", Image: ptx, Sim: simBlur}
	sobel     = &gpu.Kernel{Name: "sobel", Image: ptx, Sim: simSobel}
	histogram = &gpu.Kernel{Name: "histogram", Image: ptx, Sim: simHistogram}
	draw      = &gpu.Kernel{Name: "draw", Image: ptx, Sim: simDraw}
)

func (s sizes) pixels() int { return int(s.smallWidth * s.smallHeight) }

// cover returns the threads that k needs.
func (s sizes) cover(k *gpu.Kernel) gpu.Dims {
	if k == histogram {
		return gpu.Cover(64 * 256)
	}
	return gpu.Cover2D(int(s.smallWidth), int(s.smallHeight))
}

// each calls fn for every pixel of the small picture, with its index.
func (s sizes) each(fn func(i, x, y int)) {
	for y := range int(s.smallHeight) {
		for x := range int(s.smallWidth) {
			fn(y*int(s.smallWidth)+x, x, y)
		}
	}
}

func (s sizes) at(grey []uint8, x, y int) int {
	w, h := int(s.smallWidth), int(s.smallHeight)
	return int(grey[min(max(y, 0), h-1)*w+min(max(x, 0), w-1)])
}

func simResize(s sizes, rgba, grey []uint8) {
	width, height, w, h := int(s.width), int(s.height), int(s.smallWidth), int(s.smallHeight)
	s.each(func(at, x, y int) {
		x0, x1, y0, y1 := x*width/w, (x+1)*width/w, y*height/h, (y+1)*height/h
		sum := 0
		for j := y0; j < y1; j++ {
			for i := x0; i < x1; i++ {
				p := rgba[4*(j*width+i):][:4]
				sum += 77*int(p[0]) + 150*int(p[1]) + 29*int(p[2]) + 256*(255-int(p[3]))
			}
		}
		grey[at] = uint8(min(sum/(256*(x1-x0)*(y1-y0)), 255))
	})
}

func simBlur(s sizes, grey, soft []uint8) {
	weights := [...]int{1, 4, 6, 4, 1}
	s.each(func(at, x, y int) {
		sum := 128
		for j, down := range weights {
			for i, across := range weights {
				sum += down * across * s.at(grey, x+i-2, y+j-2)
			}
		}
		soft[at] = uint8(sum / 256)
	})
}

func simSobel(s sizes, soft []uint8, slope []uint16) {
	s.each(func(at, x, y int) {
		across, down := 0, 0
		for k := -1; k <= 1; k++ {
			across += (2 - k*k) * (s.at(soft, x+1, y+k) - s.at(soft, x-1, y+k))
			down += (2 - k*k) * (s.at(soft, x+k, y+1) - s.at(soft, x+k, y-1))
		}
		slope[at] = uint16(max(across, -across) + max(down, -down))
	})
}

func simHistogram(s sizes, grey []uint8, bins []uint32) {
	for _, v := range grey[:s.pixels()] {
		bins[v]++
	}
}

func simDraw(s sizes, slope []uint16, bins []uint32, out []uint8) {
	tail := uint32(s.pixels() / 50)
	edge := func(bin, step int) int {
		for sum := bins[bin]; sum <= tail; sum += bins[bin] {
			bin += step
		}
		return bin
	}
	spread := max(edge(255, -1)-edge(0, 1), 32)
	for i, v := range slope[:s.pixels()] {
		out[i] = uint8(255 - min(int(v)*255/spread, 255))
	}
}
