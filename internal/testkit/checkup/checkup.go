// Package checkup runs `blockd doctor`, and judges its report.
package checkup

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Report is what the doctor printed.
type Report struct {
	Sound    bool
	Findings []struct{ Check, Outcome, Text, Remedy string }
	Settings struct {
		Applications, Everywhere []struct{ Key, Value string }
	}

	// Output is the report as it came.
	Output string `json:"-"`
	tb     testing.TB
}

// Command is the doctor with nothing in its environment but env. Executors dial
// loopback unless that says otherwise, so that no name is looked up.
func Command(tb testing.TB, binary, server string, env []string, flags ...string) *exec.Cmd {
	cmd := exec.CommandContext(tb.Context(), binary, append([]string{"doctor", "--server", server, "--timeout", "1m"}, flags...)...)
	cmd.Env = append([]string{"SPARK_LOCAL_IP=127.0.0.1"}, env...)
	return cmd
}

// Run adds --json, and checks that the exit status agrees with the findings.
func Run(tb testing.TB, cmd *exec.Cmd) Report {
	tb.Helper()
	var stderr strings.Builder
	cmd.Args, cmd.Stderr = append(cmd.Args, "--json"), &stderr
	output, runErr := cmd.Output()
	r := Report{Output: strings.ReplaceAll(string(output), `{"check"`, "\n"+`{"check"`), tb: tb}
	if err := json.Unmarshal(output, &r); err != nil {
		tb.Fatalf("the doctor printed no report (%v, %v): %s%s", runErr, err, output, &stderr)
	}
	status := min(len(r.checksWith("fault")), 1)
	if cmd.ProcessState.ExitCode() != status || r.Sound != (status == 0) {
		tb.Errorf("the exit status is %d, after %s", cmd.ProcessState.ExitCode(), r.Output)
	}
	return r
}

func (r Report) checksWith(outcome string) (checks []string) {
	for _, f := range r.Findings {
		if f.Outcome == outcome {
			checks = append(checks, f.Check)
		}
	}
	return slices.Compact(checks)
}

// Want demands a finding that has every phrase. One that begins with "-> " must be in the remedy.
func (r Report) Want(check, outcome string, phrases ...string) Report {
	r.tb.Helper()
	for _, f := range r.Findings {
		lacks := func(phrase string) bool {
			if phrase, inRemedy := strings.CutPrefix(phrase, "-> "); inRemedy {
				return !strings.Contains(f.Remedy, phrase)
			}
			return !strings.Contains(f.Text, phrase)
		}
		if f.Check == check && f.Outcome == outcome && !slices.ContainsFunc(phrases, lacks) {
			return r
		}
	}
	r.tb.Errorf("want %s: %s, with %q, in %s", check, outcome, phrases, r.Output)
	return r
}

// Only demands that exactly these checks have the outcome, in the report's order.
func (r Report) Only(outcome string, checks ...string) Report {
	r.tb.Helper()
	if got := r.checksWith(outcome); !slices.Equal(got, checks) {
		r.tb.Errorf("%q are %s, want %q, in %s", got, outcome, checks, r.Output)
	}
	return r
}

// WantFault demands a fault of one check, and of no other.
func (r Report) WantFault(check string, phrases ...string) Report {
	r.tb.Helper()
	return r.Only("fault", check).Want(check, "fault", phrases...)
}
