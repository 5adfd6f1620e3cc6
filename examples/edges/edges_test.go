package main

import (
	"bytes"
	"context"
	"embed"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	imagedraw "image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/gpu"
	"github.com/braid/braid/gpu/cudart"
	"github.com/braid/braid/gpu/sim"
	"github.com/braid/braid/internal/gputest"
)

func TestMain(m *testing.M) { gputest.Main(m) }

// fixtures are the picture that halves draws, in encodings that Go cannot write.
//
//go:embed testdata
var fixtures embed.FS

// halves paints the left half white and the right half with the given colour.
func halves(img imagedraw.Image, right color.Color) image.Image {
	b := img.Bounds()
	imagedraw.Draw(img, b, image.White, image.Point{}, imagedraw.Src)
	imagedraw.Draw(img, image.Rect(b.Dx()/2, 0, b.Dx(), b.Dy()), image.NewUniform(right), image.Point{}, imagedraw.Src)
	return img
}

func asPNG(t *testing.T, img image.Image) []byte {
	var b bytes.Buffer
	require.NoError(t, png.Encode(&b, img))
	return b.Bytes()
}

func asJPEG(t *testing.T, img image.Image) []byte {
	var b bytes.Buffer
	require.NoError(t, jpeg.Encode(&b, img, &jpeg.Options{Quality: 95}))
	return b.Bytes()
}

func folder(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

type outcome struct {
	dir, stdout, stderr string
	err                 error
}

func edges(ctx context.Context, t *testing.T, backend gpu.Backend, in string, terminal bool) outcome {
	var stdout, stderr strings.Builder
	dir := filepath.Join(t.TempDir(), "new", "out")
	err := run(ctx, backend, options{in, dir, 1, true}, console{&stdout, &stderr, terminal})
	return outcome{dir, stdout.String(), stderr.String(), err}
}

func (o outcome) drawing(t *testing.T, input string) *image.Gray {
	data, err := os.ReadFile(filepath.Join(o.dir, input+".png"))
	require.NoError(t, err)
	img, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	return img.(*image.Gray)
}

func (o outcome) files(t *testing.T) (names []string) {
	entries, err := os.ReadDir(o.dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

var small = image.Rect(0, 0, 48, 32)

func TestEveryKindOfFileGetsItsEdgeDrawn(t *testing.T) {
	files := map[string][]byte{
		"SHOUTING.JPG":        asJPEG(t, halves(image.NewRGBA(small), color.Black)),
		"grey.jpeg":           asJPEG(t, halves(image.NewGray(small), color.Black)),
		"grey.png":            asPNG(t, halves(image.NewGray(small), color.Black)),
		"16 bit.png":          asPNG(t, halves(image.NewNRGBA64(small), color.Black)),
		"café à l'été.png":    asPNG(t, halves(image.NewPaletted(small, color.Palette{color.White, color.Black}), color.Black)),
		"half-clear.png":      asPNG(t, halves(image.NewNRGBA(small), color.NRGBA{A: 128})),
		"really a PNG.jpg":    asPNG(t, halves(image.NewRGBA(small), color.Black)),
		"larger than big.png": asPNG(t, halves(image.NewGray(image.Rect(0, 0, 3000, 600)), color.Black)),
	}
	for _, name := range []string{"progressive.jpg", "cmyk.jpg", "interlaced.png"} {
		var err error
		files[name], err = fixtures.ReadFile("testdata/" + name)
		require.NoError(t, err)
	}
	o := edges(t.Context(), t, gpu.Auto(), folder(t, files), false)
	require.NoError(t, o.err)
	assert.Contains(t, o.stdout, "Using device 0")
	assert.Empty(t, o.stderr, "no progress bar without a terminal")
	for name := range files {
		img := o.drawing(t, name)
		w, h := img.Rect.Dx(), img.Rect.Dy()
		assert.Contains(t, []image.Point{{48, 32}, {1024, 205}}, img.Rect.Size(), name)
		assert.Less(t, img.GrayAt(w/2, h/2).Y, uint8(10), "%s: ink on the edge", name)
		assert.Greater(t, img.GrayAt(w/8, h/2).Y, uint8(240), "%s: paper to its left", name)
		assert.Greater(t, img.GrayAt(w-w/8, h/2).Y, uint8(240), "%s: paper to its right", name)
	}
}

func TestEachPassIsTimed(t *testing.T) {
	in := folder(t, map[string][]byte{"a.png": asPNG(t, halves(image.NewGray(small), color.Black))})
	var out strings.Builder
	require.NoError(t, run(t.Context(), gpu.Auto(), options{in: in, out: t.TempDir(), passes: 3}, console{&out, &out, false}))
	assert.Equal(t, 3, strings.Count(out.String(), "Drew 1 of 1"))
	require.ErrorContains(t, run(t.Context(), sim.New(), options{}, console{}), "-passes must be at least 1")
}

func TestOddShapes(t *testing.T) {
	o := edges(t.Context(), t, gpu.Auto(), folder(t, map[string][]byte{
		"dot.png":    asPNG(t, image.NewGray(image.Rect(0, 0, 1, 1))),
		"thread.png": asPNG(t, image.NewGray(image.Rect(0, 0, 1, 5000))),
		"turned.jpg": withOrientation(asJPEG(t, image.NewGray(small)), 6),
		"notes.txt":  []byte("not a picture"),
	}), true)
	require.NoError(t, o.err)
	assert.Equal(t, []uint8{255}, o.drawing(t, "dot.png").Pix)
	assert.Equal(t, image.Pt(1, 1024), o.drawing(t, "thread.png").Rect.Size())
	assert.Equal(t, image.Pt(32, 48), o.drawing(t, "turned.jpg").Rect.Size())
	assert.Contains(t, o.stderr, "(0/3)", "a progress bar on a terminal")
}

func TestBadFilesAreNamedAndTheOthersDrawn(t *testing.T) {
	good := asPNG(t, sample(0))
	huge := slices.Clone(good)
	binary.BigEndian.PutUint32(huge[16:], 100_000)
	binary.BigEndian.PutUint32(huge[20:], 100_000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	o := edges(t.Context(), t, gpu.Auto(), folder(t, map[string][]byte{
		"a.png": good, "cut.png": good[:len(good)/2], "empty.jpg": nil, "huge.png": huge, "text\x1b[2J.png": []byte("hello"), "z.png": good,
	}), false)
	require.EqualError(t, o.err, "4 of 6 pictures failed")
	for _, want := range []string{`cut.png": task "decode"`, `empty.jpg": task "decode": it is not`, `huge.png": task "decode": it is too large: it has 100000 by 100000`, `text\x1b[2J.png"`} {
		assert.Contains(t, o.stderr, want)
	}
	assert.NotContains(t, o.stderr, "\x1b")
	assert.Equal(t, []string{"a.png.png", "z.png.png"}, o.files(t))
	assert.Equal(t, o.drawing(t, "a.png"), o.drawing(t, "z.png"))
}

func TestBadFolders(t *testing.T) {
	dir := folder(t, map[string][]byte{"a.png": asPNG(t, sample(0))})
	require.ErrorContains(t, run(t.Context(), sim.New(), options{dir, dir, 1, true}, console{}), "same folder")
	require.ErrorContains(t, edges(t.Context(), t, sim.New(), t.TempDir(), false).err, "no JPEG or PNG")
	require.ErrorIs(t, edges(t.Context(), t, sim.New(), filepath.Join(dir, "absent"), false).err, os.ErrNotExist)
}

// This runs in virtual time. In real time the simulator's kernels are slow enough to delay replay by five seconds, and a quick
// machine would draw all pictures before the first replay could interrupt it.
func TestSamplesAreReplayedAndAnInterruptLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		backend := sim.New(sim.Intercept(func(c sim.Call) error {
			if c.Name == "cuGraphLaunch" {
				interrupt()
			}
			return nil
		}))
		files := map[string][]byte{}
		for i := range 200 {
			files[strings.Repeat("x", i)+".png"] = asPNG(t, image.NewGray(small))
		}
		o := edges(ctx, t, backend, folder(t, files), false)
		require.ErrorIs(t, o.err, errInterrupted)
		assert.Empty(t, o.stderr)
		assert.Zero(t, backend.Live())
		require.NotEmpty(t, o.files(t))
		for _, name := range o.files(t) {
			o.drawing(t, strings.TrimSuffix(name, ".png")) // it is whole, and no temporary file
		}
	})
}

func TestWithoutInputItDrawsSamples(t *testing.T) {
	o := edges(t.Context(), t, gpu.Auto(), "", false)
	require.NoError(t, o.err)
	assert.Len(t, o.files(t), sampleCount+1)
	assert.Zero(t, slices.Min(o.drawing(t, "discs-01.png").Pix))
}

// The folder in BRAID_TEST_PHOTOS takes the place of the samples.
func TestCUDAMatchesTheSimulator(t *testing.T) {
	gputest.CUDA(t)
	in := os.Getenv("BRAID_TEST_PHOTOS")
	if in == "" {
		in = t.TempDir()
		require.NoError(t, writeSamples(in))
	}
	onGPU, simulated := edges(t.Context(), t, cudart.New(), in, false), edges(t.Context(), t, sim.New(), in, false)
	require.NoError(t, onGPU.err)
	require.NoError(t, simulated.err)
	require.NotEmpty(t, simulated.files(t))
	for _, name := range simulated.files(t) {
		input := strings.TrimSuffix(name, ".png")
		assert.True(t, bytes.Equal(simulated.drawing(t, input).Pix, onGPU.drawing(t, input).Pix), input)
	}
	t.Log(len(simulated.files(t)), "pictures match")
}

func TestTheREADMEShowsTheGraph(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		gputest.Missing(t, "the source")
	}
	p, _ := gputest.Sim(t)
	g, err := build(new(slot), p.Devices()[0], nil)
	require.NoError(t, err)
	picture, err := g.Mermaid()
	require.NoError(t, err)
	assert.True(t, bytes.Contains(readme, []byte(picture)), "it lacks\n%s", picture)
}
