package deploy_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/magiconair/properties"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/blockd/blockd/internal/testkit/manual"
	"github.com/blockd/blockd/internal/testkit/sandbox"
	"github.com/blockd/blockd/internal/testkit/wiretest"
)

// decode fails for a field that is unknown, repeated or of the wrong type, as the API server does.
func decode[T runtime.Object](t *testing.T, path string) T {
	t.Helper()
	scheme := runtime.NewScheme()
	must(t, apps.AddToScheme(scheme))
	must(t, core.AddToScheme(scheme))
	object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(read(t, path)), nil, nil)
	must(t, err)
	typed, ok := object.(T)
	if !ok {
		t.Fatalf("%s is a %T", path, object)
	}
	return typed
}

func TestKubernetes(t *testing.T) {
	machine := manual.NewMachine(t, checkout)
	t.Run("DaemonSet", func(t *testing.T) { machine.Run(t, nil, testDaemonSet) })
	t.Run("sidecar", func(t *testing.T) { machine.Run(t, nil, testSidecar) })
}

func testDaemonSet(t *testing.T, _ *manual.Terminal) {
	set := decode[*apps.DaemonSet](t, "deploy/kubernetes/daemonset.yaml")
	wiretest.Equal(t, "the selector", fmt.Sprint(set.Spec.Selector.MatchLabels), fmt.Sprint(set.Spec.Template.Labels))
	spark, err := properties.LoadFile("deploy/kubernetes/spark-defaults.conf", properties.UTF8)
	must(t, err)
	pod, executorPod := set.Spec.Template.Spec, decode[*core.Pod](t, spark.MustGet("spark.kubernetes.executor.podTemplateFile")).Spec
	blockd, local := pod.Containers[0], executorPod.Containers[0].VolumeMounts[0]

	if !pod.HostNetwork || !executorPod.HostNetwork {
		t.Error("blockd and the executors do not share an address")
	}
	if !strings.HasPrefix(local.Name, "spark-local-dir-") {
		t.Errorf("Spark would not take %s for a local directory", local.Name)
	}
	wiretest.Equal(t, "the executors' user", *executorPod.SecurityContext.RunAsUser, *pod.SecurityContext.RunAsUser)
	wiretest.Equal(t, "the host's directory",
		volumeAt(t, pod, blockd, local.MountPath).HostPath.Path, volumeAt(t, executorPod, executorPod.Containers[0], local.MountPath).HostPath.Path)
	if volumeAt(t, pod, blockd, flag(t, blockd, "--data-dir")).HostPath == nil {
		t.Error("registrations would go with the pod")
	}
	secretFile := spark.MustGet("spark.authenticate.secret.file")
	secretName := volumeAt(t, pod, blockd, filepath.Dir(secretFile)).Secret.SecretName
	for _, role := range []string{"driver", "executor"} {
		wiretest.Equal(t, role+"'s secret", spark.MustGet("spark.kubernetes."+role+".secrets."+secretName), filepath.Dir(secretFile))
	}

	makeVolumes(t, pod, blockd)
	write(t, secretFile, secret)
	owner := pod.InitContainers[0]
	for _, dir := range owner.Command[2:] {
		wiretest.Equal(t, "the volume at "+dir, volumeAt(t, pod, owner, dir).Name, volumeAt(t, pod, blockd, dir).Name)
	}
	run(t, owner.Command[0], owner.Command[1:]...)
	runContainer(t, pod, blockd)
	wantServing(t, local.MountPath, true)
}

func testSidecar(t *testing.T, _ *manual.Terminal) {
	deployment := decode[*apps.Deployment](t, "deploy/kubernetes/worker-sidecar.yaml")
	wiretest.Equal(t, "the selector", fmt.Sprint(deployment.Spec.Selector.MatchLabels), fmt.Sprint(deployment.Spec.Template.Labels))
	pod := deployment.Spec.Template.Spec
	blockd, worker := pod.InitContainers[0], pod.Containers[0]
	wiretest.Equal(t, "blockd's restart policy", *blockd.RestartPolicy, core.ContainerRestartPolicyAlways)
	local := find(t, worker.Env, "SPARK_LOCAL_DIRS", func(v core.EnvVar) string { return v.Name }).Value
	wiretest.Equal(t, "the shared volume", volumeAt(t, pod, blockd, local).Name, volumeAt(t, pod, worker, local).Name)
	volumeAt(t, pod, blockd, flag(t, blockd, "--data-dir"))

	makeVolumes(t, pod, blockd)
	runContainer(t, pod, blockd)
	wantServing(t, local, false)
}

// makeVolumes makes a directory at each of a container's mounts, with the mode that the kubelet gives it.
func makeVolumes(t *testing.T, pod core.PodSpec, container core.Container) {
	t.Helper()
	for _, mount := range container.VolumeMounts {
		must(t, os.MkdirAll(mount.MountPath, 0o755))
		if volumeAt(t, pod, container, mount.MountPath).EmptyDir != nil {
			must(t, os.Chmod(mount.MountPath, 0o777))
		}
	}
}

// runContainer starts blockd in its image, and probes it as the kubelet would.
func runContainer(t *testing.T, pod core.PodSpec, blockd core.Container) {
	t.Helper()
	if !slices.Contains(blockd.Args, "--no-uploads") {
		t.Error("blockd would take uploads")
	}
	m := buildImage(t)
	m.user = fmt.Sprintf("%d:%d", *pod.SecurityContext.RunAsUser, *pod.SecurityContext.RunAsGroup)
	run(t, "chmod", "-R", "a-w", m.root+"/tmp", m.root+"/var") // for readOnlyRootFilesystem
	for _, mount := range blockd.VolumeMounts {
		m.mount(t, mount.MountPath)
	}
	m.serve(t, blockd.Args...)

	for _, probe := range []*core.Probe{blockd.StartupProbe, blockd.LivenessProbe, blockd.ReadinessProbe} {
		get := probe.HTTPGet
		if get.Host != "" && !pod.HostNetwork {
			t.Errorf("the kubelet's %s is not the pod's", get.Host)
		}
		port := find(t, blockd.Ports, get.Port.StrVal, func(p core.ContainerPort) string { return p.Name })
		url := fmt.Sprintf("http://%s:%d%s", cmp.Or(get.Host, sandbox.Address), port.ContainerPort, get.Path)
		run(t, "curl", "--fail", "--silent", "--show-error", "--max-time", "30", url)
	}
}

func flag(t *testing.T, container core.Container, name string) string {
	t.Helper()
	arg := find(t, container.Args, name, func(arg string) string { return strings.Split(arg, "=")[0] })
	return strings.TrimPrefix(arg, name+"=")
}

func volumeAt(t *testing.T, pod core.PodSpec, container core.Container, path string) core.Volume {
	t.Helper()
	mount := find(t, container.VolumeMounts, path, func(m core.VolumeMount) string { return m.MountPath })
	return find(t, pod.Volumes, mount.Name, func(v core.Volume) string { return v.Name })
}

func find[T any](t *testing.T, all []T, want string, key func(T) string) T {
	t.Helper()
	i := slices.IndexFunc(all, func(element T) bool { return key(element) == want })
	if i < 0 {
		t.Fatalf("no %s in %+v", want, all)
	}
	return all[i]
}
