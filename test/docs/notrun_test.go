//go:build ops

package docs_test

import (
	"iter"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// notRun are the programs that only configure another system. Their commands are held to the
// files that they name, and test/deploy checks those files.
var notRun = map[string]func(t *testing.T, args []string){
	"systemctl": checkSystemctl,
	"docker":    checkDocker,
	"kubectl":   checkKubectl,
}

// checkSystemctl has systemd load the units that the page has installed.
func checkSystemctl(t *testing.T, args []string) {
	wantVerb(t, args, "daemon-reload", "enable", "restart", "stop")
	for _, unit := range args[1:] {
		if unit == "--now" {
			continue
		}
		if output, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", unit).CombinedOutput(); err != nil {
			t.Errorf("%s: %v:\n%s", unit, err, output)
		}
	}
}

func checkDocker(t *testing.T, args []string) {
	wantVerb(t, args, "build", "run")
	for flag, value := range flagValues(args) {
		name, _, _ := strings.Cut(value, "=")
		switch flag {
		case "--file":
			wantFile(t, value)
		case "--build-arg":
			wantMention(t, "deploy/Dockerfile", `ARG .*\b`+name+`\b`)
		case "--env":
			wantMention(t, "docs/flags.md", "`"+name+"`")
		case "--tag":
			wantMention(t, "deploy/kubernetes/daemonset.yaml", "image: "+regexp.QuoteMeta(value))
		case "--network", "--volume":
		default:
			t.Errorf("nothing checks docker's %s", flag)
		}
	}
}

func checkKubectl(t *testing.T, args []string) {
	wantVerb(t, args, "apply", "create")
	if args[0] == "create" {
		wantMention(t, "deploy/kubernetes/daemonset.yaml", "secretName: "+args[3]+"}")
	}
	for flag, value := range flagValues(args) {
		switch flag {
		case "--filename":
			wantFile(t, value)
		case "--from-file": // its name becomes the key, and so the mounted file's
			wantFile(t, value)
			wantMention(t, "deploy/kubernetes/daemonset.yaml", "--secret-file=.*/"+value+"\n")
		default:
			t.Errorf("nothing checks kubectl's %s", flag)
		}
	}
}

func flagValues(args []string) iter.Seq2[string, string] {
	return func(yield func(flag, value string) bool) {
		for i, arg := range args[:len(args)-1] {
			if strings.HasPrefix(arg, "-") && !yield(arg, args[i+1]) {
				return
			}
		}
	}
}

func wantVerb(t *testing.T, args []string, verbs ...string) {
	t.Helper()
	if len(args) == 0 || !slices.Contains(verbs, args[0]) {
		t.Fatalf("nothing checks %q", args)
	}
}

func wantFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func wantMention(t *testing.T, path, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(read(t, path)) {
		t.Errorf("%s has no %#q", path, pattern)
	}
}
