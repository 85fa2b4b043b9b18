package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strconv"
	"text/template"

	"github.com/blockd/blockd/benchmarks/internal/measure"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// Chart draws ratios as bars: a panel for each metric, a group for each result, a bar for each contender.
type Chart struct {
	Title, Note string
	Panels      []Panel
	Contenders  []Legend // at most three: the subject, its peer, and a baseline
}

// Panel is one column of bars.
type Panel struct {
	Title  string
	Metric measure.Metric
}

// Legend names a contender.
type Legend struct {
	Series, Label string
}

// The layout, in pixels.
const (
	chartWidth, margin, titlesWidth = 880, 24, 220
	legendTop, legendStep           = 72, 190
	panelTitleLine, groupsTop       = 116, 130
	barStep, groupGap, valueWidth   = 15, 14, 64
)

type drawing struct {
	Chart
	Width, Height int
	Texts         []text
	Bars          []bar
}

type text struct {
	X, Y        int
	Class, Text string
}

type bar struct {
	X, Y, Width, Contender int
}

// Save draws, as SVG, those results that have the chart's metrics for its first contender. With none, it leaves the file alone.
func (c Chart) Save(path string, results []Result) error {
	results = slices.DeleteFunc(slices.Clone(results), func(r Result) bool {
		_, ok := r.Value(c.Contenders[0].Series, c.Panels[0].Metric)
		return !ok
	})
	if len(results) == 0 {
		return nil
	}
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, c.layOut(results)); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), documentMode)
}

func (c Chart) layOut(results []Result) drawing {
	groupHeight := len(c.Contenders)*barStep + groupGap
	d := drawing{Chart: c, Width: chartWidth, Height: groupsTop + len(results)*groupHeight + margin/2}
	for i, contender := range c.Contenders {
		d.addBar(margin+i*legendStep, legendTop, 12, i, contender.Label)
	}
	for i, r := range results {
		d.Texts = append(d.Texts, text{margin, groupsTop + (i+1)*groupHeight - groupHeight/2 - 4, "row", r.Title})
	}
	panelWidth := (chartWidth - 2*margin - titlesWidth) / len(c.Panels)
	scale := float64(panelWidth-valueWidth) / c.largest(results)
	for p, panel := range c.Panels {
		x := margin + titlesWidth + p*panelWidth
		d.Texts = append(d.Texts, text{x, panelTitleLine, "panel", panel.Title})
		for g, r := range results {
			for i, contender := range c.Contenders {
				if value, ok := r.Value(contender.Series, panel.Metric); ok {
					d.addBar(x, groupsTop+g*groupHeight+i*barStep, max(int(value*scale), 1), i, fmt.Sprintf("%.1fx", value))
				}
			}
		}
	}
	return d
}

func (d *drawing) addBar(x, y, width, contender int, label string) {
	d.Bars = append(d.Bars, bar{x, y, width, contender})
	d.Texts = append(d.Texts, text{x + width + 6, y + 10, "label" + strconv.Itoa(contender), label})
}

// largest gives all panels one scale, so that equal ratios have equal bars.
func (c Chart) largest(results []Result) float64 {
	largest := 1.0
	for _, r := range results {
		for _, panel := range c.Panels {
			for _, contender := range c.Contenders {
				value, _ := r.Value(contender.Series, panel.Metric)
				largest = max(largest, value)
			}
		}
	}
	return largest
}
