//go:build spark

package spark_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

// event is a line of Spark's event log.
type event struct {
	Kind          string `json:"Event"`
	Executor      string `json:"Executor ID"`
	RemovedReason string `json:"Removed Reason"`
	TaskType      string `json:"Task Type"`

	End struct{ Reason string } `json:"Task End Reason"`

	Task struct {
		Executor string `json:"Executor ID"`
	} `json:"Task Info"`

	Metrics struct {
		Read struct {
			Remote int64 `json:"Remote Bytes Read"`
		} `json:"Shuffle Read Metrics"`
		Write struct {
			Bytes int64 `json:"Shuffle Bytes Written"`
		} `json:"Shuffle Write Metrics"`
	} `json:"Task Metrics"`
}

// history is what an application did.
type history struct {
	Jobs, MapTasks, FailedTasks        int
	Written, Fetched, FetchedByLastJob int64

	// Mappers are the executors that ran a map task, each with the reason for its removal.
	Mappers map[string]string
	// MappersAtLastJob are those that had not been removed when the last job began.
	MappersAtLastJob map[string]string
}

// readHistory reads the only event log in dir.
func readHistory(t *testing.T, dir string) history {
	t.Helper()
	logs, err := filepath.Glob(filepath.Join(dir, "app-*"))
	if err != nil || len(logs) != 1 {
		t.Fatalf("the event logs are %q, %v; want one", logs, err)
	}
	text, err := os.ReadFile(logs[0])
	check(t, err)
	h := history{Mappers: map[string]string{}}
	for line := range bytes.Lines(text) {
		var e event
		check(t, json.Unmarshal(line, &e))
		h.add(e)
	}
	return h
}

func (h *history) add(e event) {
	switch e.Kind {
	case "SparkListenerJobStart":
		h.Jobs++
		h.FetchedByLastJob = 0
		h.MappersAtLastJob = maps.Clone(h.Mappers)
		maps.DeleteFunc(h.MappersAtLastJob, func(_, removal string) bool { return removal != "" })
	case "SparkListenerExecutorRemoved":
		if _, mapped := h.Mappers[e.Executor]; mapped {
			h.Mappers[e.Executor] = e.RemovedReason
		}
	case "SparkListenerTaskEnd":
		if e.End.Reason != "Success" {
			h.FailedTasks++
		}
		if e.TaskType == "ShuffleMapTask" {
			h.MapTasks++
			h.Mappers[e.Task.Executor] = ""
		}
		h.Written += e.Metrics.Write.Bytes
		h.Fetched += e.Metrics.Read.Remote
		h.FetchedByLastJob += e.Metrics.Read.Remote
	}
}
