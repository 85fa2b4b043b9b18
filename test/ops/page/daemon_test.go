//go:build ops

package page_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/blockd/blockd/internal/testkit/wiretest"
)

func TestUnderLoad(t *testing.T) {
	n := serve(t, t.TempDir())
	b := open(t, n.url+"/")
	n.job(t, "largest", 2, 8, 512<<10)
	n.job(t, hostile, 1, 1, 1).fetchMissing()
	n.job(t, "busiest", 1, 16, 64<<10).keepFetching(20*time.Millisecond, time.Minute)
	n.job(t, "uploader", 0, 0, 0).keepUploading(4<<10, 100*time.Millisecond, time.Minute)

	b.await("#throughput", `Served [\d.]+ MiB/s Stored [\d.]+ KiB/s`)
	b.await("#latency", `p50 [\d.]+ [µm]s p99 [\d.]+ [µm]?s`)
	b.await("#counts", `Executors 4 `)
	b.await("#apps tbody tr", `^busiest [\d.]+ MiB/s 1 MiB 1 \d+ now$`)
	b.choose("#apps-order", "held")
	b.await("#apps tbody tr", `^largest 0 B/s 8 MiB 2 `)
	b.await("#disks", `disk1 [\d.]+ .iB free of .*disk2 .* data directory`)
	b.await("#budgets", `Connections \d+ of `)
	b.await("#removal", `^In use, not safe to remove`)
	b.do(chromedp.Click(chromedp.CSS("#removal summary")))
	b.await("#removal", `"largest" has 2 registered executors`)
	b.await("#errors", `shuffle_3_17`)
	for _, line := range []string{"#throughput .line.blue", "#throughput .line.teal", "#latency .line.blue", "#latency .line.violet", "#apps .line"} {
		wiretest.Eventually(t, line+" is drawn", func() bool {
			return evaluate[bool](b, `[...document.querySelectorAll("`+line+`")].some(e => e.getBBox().width > 0)`)
		})
	}
	if merging := b.text("#merging"); merging != "" {
		t.Errorf("nothing was pushed, but the page says %q", merging)
	}

	b.await("#apps", regexp.QuoteMeta("<img src=x onerror="))
	b.wantOnlyText()
	b.wantFit()
	b.await("#identity", `up ([5-9]|\d\d) s|min`)
	b.await("#removal", `"largest" has`) // updates have left it unfolded
	b.photograph("load")
}

func TestEmpty(t *testing.T) {
	b := open(t, serve(t, t.TempDir()).url+"/")
	b.await("#apps", `spark\.shuffle\.service\.enabled=true.*blockd put.*blockd doctor`)
	b.await("#throughput", `Served 0 B/s .*No traffic`)
	b.await("#latency", `p50 – p99 – .*No requests`)
	b.await("#removal", `^Safe to remove`)
	b.await("#errors", `None`)
	if text := b.text("body"); regexp.MustCompile(`NaN|undefined|null|Infinity`).MatchString(text) {
		t.Errorf("the page says %q", text)
	}
	b.wantFit()
	b.photograph("empty")
}

func TestNamesTheDiskThatIsGone(t *testing.T) {
	n := serve(t, t.TempDir())
	b := open(t, n.url+"/")
	b.await("#disks", `disk2`)
	must(t, os.Remove(n.options.Dirs[1]))
	b.await("#health .bad a.bad", `disk2: \w`)
	b.await("#disks li.bad", `disk2`)
}

func TestOutageAndRestart(t *testing.T) {
	n := serve(t, t.TempDir())
	b := open(t, n.url+"/")
	b.outages = true
	b.await("#throughput", `Served 0 B/s`)
	b.await("#removal", `^Safe to remove`)

	n.Kill()
	b.await("#notice", `^blockd is not answering .* The figures below are from \d`)
	b.await("#contact", `^Not answering$`)
	b.await("#health", `^Health unknown`)
	b.await("#removal", `^Removal unknown`)
	b.photograph("outage")

	n.start(t)
	b.await("#notice", `^blockd restarted at \d`)
	b.await("#contact", `^Live$`)
	b.await("#throughput", `Served 0 B/s`)
	if pieces := b.count("#throughput .line.blue"); pieces < 2 {
		t.Errorf("the line is in %d pieces; want a gap for the outage", pieces)
	}
}

func TestBehindAPrefix(t *testing.T) {
	target, err := url.Parse(serve(t, t.TempDir()).url)
	must(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/nodes/7", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	open(t, proxy.URL+"/nodes/7/").await("#contact", `^Live$`)
}
