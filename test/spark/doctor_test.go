//go:build spark

package spark_test

import (
	"testing"

	"github.com/blockd/blockd/internal/testkit/checkup"
	"github.com/blockd/blockd/internal/testkit/spark"
)

func TestDoctorKnowsSparksServiceInEveryMode(t *testing.T) {
	blockd := buildBlockd(t)
	eachSpark(t, func(t *testing.T, d spark.Distribution) {
		all := append(modes(d), mode{name: "plain"})
		options := spark.ServiceOptions{Dir: t.TempDir(), Env: []string{quickJVM}}
		for _, m := range all {
			options.Variants = append(options.Variants, m.server.settings(t))
		}
		process, err := d.StartService(stepContext(t), options)
		check(t, err)
		t.Cleanup(process.Kill)
		for i, m := range all {
			t.Run(m.name, func(t *testing.T) {
				checkup.Run(t, checkup.Command(t, blockd, process.Addrs[i], nil)).Only("ok").
					WantFault("port", "Spark's own shuffle service", "-> spark.shuffle.service.enabled", "-> restart the Worker")
			})
		}
	})
}
