package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/blockd/blockd/internal/testkit/machine"
	"github.com/blockd/blockd/internal/testkit/manual"
	"github.com/blockd/blockd/internal/testkit/wiretest"
)

func TestSystemd(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		machine.Lacks(t, "systemd is not installed: "+err.Error())
	}
	manual.NewMachine(t, checkout).Run(t, nil, func(t *testing.T, _ *manual.Terminal) {
		const units = "/etc/systemd/system/"
		settings := map[string][]string{}
		for _, path := range []string{"blockd.socket", "blockd.service", "blockd.service.d/site.conf"} {
			text := read(t, "deploy/systemd/"+strings.TrimPrefix(path, "blockd.service.d/"))
			write(t, units+path, text)
			options, err := unit.DeserializeOptions(strings.NewReader(text))
			must(t, err)
			for _, option := range options {
				settings[option.Name] = append(settings[option.Name], option.Value)
			}
		}

		// A key that it does not know is only a warning.
		wiretest.Equal(t, "verify's complaints", run(t, "systemd-analyze", "verify", "blockd.socket", "blockd.service"), "")
		// An exposure of 2.0, on a scale on which an unrestricted service has 9.6.
		report := run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", units+"blockd.service")
		t.Log(regexp.MustCompile(`Overall.*`).FindString(report))
		wiretest.Equal(t, "PrivateTmp", strings.Join(settings["PrivateTmp"], " "), "no")

		t.Run("socket activation", func(t *testing.T) { testActivation(t, settings) })
	})
}

// testActivation does what the units tell systemd to do, short of their restrictions.
func testActivation(t *testing.T, settings map[string][]string) {
	args := []string{"--listen", settings["ListenStream"][0]}
	variables := map[string]string{}
	for _, variable := range settings["Environment"] {
		args = append(args, "--setenv", variable)
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	dirs := strings.Split(variables["BLOCKD_DIR"], ",")
	if writable := strings.Fields(strings.Join(settings["ReadWritePaths"], " ")); !slices.Equal(dirs, writable) {
		t.Errorf("blockd serves %q, and may change %q", dirs, writable)
	}
	write(t, variables["BLOCKD_SECRET_FILE"], secret)
	state := "/var/lib/" + settings["StateDirectory"][0]
	must(t, os.MkdirAll(state, 0o700))
	own(t, state)

	args = append(args, "setpriv", fmt.Sprint("--reuid=", sparkUser), fmt.Sprint("--regid=", sparkUser), "--clear-groups", "--no-new-privs")
	process := start(t, []string{"PATH=" + os.Getenv("PATH")}, "systemd-socket-activate", append(args, strings.Fields(settings["ExecStart"][0])...)...)
	_, err := process.Await(t.Context(), regexp.MustCompile(`(Listening on)`))
	must(t, err)
	wantServing(t, dirs[0], true) // whose first connection starts blockd
}
