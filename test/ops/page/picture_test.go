//go:build ops

package page_test

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var (
	album   = flag.String("page.album", "", "save each state, in light and dark and narrow, in this directory")
	picture = flag.String("page.picture", "", "watch a minute of load, and save the README's picture as this file")
)

func (b *tab) screenshot() []byte {
	b.t.Helper()
	const lossless = 100
	file, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(lossless))
	must(b.t, err)
	return file
}

func (b *tab) photograph(state string) {
	b.t.Helper()
	if *album == "" {
		return
	}
	for _, width := range []int64{narrow, wide} {
		for _, scheme := range []string{"dark", "light"} {
			b.look(width, scheme)
			must(b.t, os.WriteFile(filepath.Join(*album, fmt.Sprintf("%s-%d-%s.png", state, width, scheme)), b.screenshot(), 0o644))
		}
	}
}

// TestSeveralJobs is also the scene of the README's picture.
func TestSeveralJobs(t *testing.T) {
	root := t.TempDir()
	if *picture != "" {
		root = "/var/tmp/blockd" // the page shows it
		must(t, os.Mkdir(root, 0o700))
		t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	}
	n := serve(t, root)
	n.job(t, "app-20260114093012-0041", 6, 64, 128<<10).keepFetching(40*time.Millisecond, 37*time.Second)
	small := n.job(t, "app-20260114094755-0043", 3, 256, 8<<10)
	small.keepFetching(30*time.Millisecond, 16*time.Second)
	small.fetchMissing()
	n.job(t, "nightly-features", 0, 0, 0).keepUploading(2<<20, 60*time.Millisecond, 50*time.Second)
	n.job(t, "app-20260113221540-0037", 4, 32, 512<<10)

	b := open(t, n.url+"/")
	b.await("#apps tbody", `0041 [\d.]+ MiB/s 48 MiB 6 .*0037 0 B/s 64 MiB 4 `)
	if *picture != "" {
		b.choose("#latency-kind", "fetch")
		b.awaitFullChart()
		must(t, os.WriteFile(*picture, shrink(t, b.screenshot()), 0o644))
		b.photograph("jobs")
	}
}

// awaitFullChart returns a moment before the chart widens to two minutes.
func (b *tab) awaitFullChart() {
	b.t.Helper()
	b.do(chromedp.Poll[chromedp.Void](`document.querySelector("#throughput .line.blue").getBBox().width > 96`,
		chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(2*time.Minute)))
}

// shrink keeps the 256 commonest shades of a PNG file.
func shrink(t *testing.T, file []byte) []byte {
	t.Helper()
	full, err := png.Decode(bytes.NewReader(file))
	must(t, err)
	// Near shades share a place, or the greys of text would take them all.
	const coarse = 0xf800
	pixels, shades := map[color.Color]int{}, map[[3]uint32]color.Color{}
	for y := range full.Bounds().Dy() {
		for x := range full.Bounds().Dx() {
			c := full.At(x, y)
			r, g, b, _ := c.RGBA()
			pixels[c]++
			if shade := [3]uint32{r & coarse, g & coarse, b & coarse}; pixels[c] > pixels[shades[shade]] {
				shades[shade] = c
			}
		}
	}
	palette := slices.SortedFunc(maps.Values(shades), func(a, b color.Color) int { return pixels[b] - pixels[a] })
	small := image.NewPaletted(full.Bounds(), palette[:min(len(palette), 256)])
	draw.Draw(small, small.Bounds(), full, image.Point{}, draw.Src)
	var out bytes.Buffer
	must(t, (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&out, small))
	return out.Bytes()
}
