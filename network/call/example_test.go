package call_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"strings"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/server"
)

var (
	files = call.Service{Name: "files", Version: 1}

	upper = call.Raw(files, "Upper")
	save  = call.Raw(files, "Save")
	load  = call.Raw(files, "Load")
)

func toUpper(_ context.Context, text []byte) ([]byte, error) { return bytes.ToUpper(text), nil }

// connect serves the services inside the process.
func connect(services *call.Services, config client.Config) (to *call.Target, stop func()) {
	s, err := server.New(server.Config{})
	check(err)
	config.Dial = s.Local(server.Handlers{Services: services})
	c := client.New(config)
	return c.At("local"), func() { c.Close(); s.Close() }
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx, services := context.Background(), call.NewServices()
	upper.Handle(services, toUpper)
	to, stop := connect(services, client.Config{})
	defer stop()

	reply, err := upper.Call(ctx, to, []byte("wait"))
	fmt.Println(string(reply), err)

	future := upper.Start(ctx, to, []byte("future"))
	reply, err = future.Wait()
	fmt.Println(string(reply), err)

	replies := make(chan string, 1)
	upper.Go(ctx, to, []byte("callback"), func(reply []byte, err error) { replies <- fmt.Sprintf("%s %v", reply, err) })
	fmt.Println(<-replies)

	fmt.Println(upper.Notify(ctx, to, []byte("one way")))
	// Output:
	// WAIT <nil>
	// FUTURE <nil>
	// CALLBACK <nil>
	// <nil>
}

func ExampleMethod_Upload() {
	ctx, services := context.Background(), call.NewServices()
	file, err := os.CreateTemp("", "example")
	check(err)
	defer os.Remove(file.Name())
	defer file.Close()

	save.HandleUpload(services, func(_ context.Context, _ []byte, body *network.Loan) ([]byte, error) {
		n, err := io.Copy(file, body)
		return fmt.Appendf(nil, "saved %d bytes", n), err
	})
	load.HandleDownload(services, func(context.Context, []byte) ([]byte, network.Body, error) {
		return []byte("from byte 4"), network.FileRange(file, 4, 4), nil
	})
	to, stop := connect(services, client.Config{})
	defer stop()

	reply, err := save.Upload(ctx, to, nil, network.Reader(strings.NewReader("any size"), 8))
	fmt.Println(string(reply), err)

	reply, stream, err := load.Download(ctx, to, nil)
	check(err)
	defer stream.Close()
	content, err := io.ReadAll(stream)
	fmt.Printf("%s: %s %v\n", reply, content, err)
	// Output:
	// saved 8 bytes <nil>
	// from byte 4: size <nil>
}

func ExampleError() {
	ctx, services := context.Background(), call.NewServices()
	load.Handle(services, func(_ context.Context, name []byte) ([]byte, error) {
		return nil, call.Errorf(call.NotFound, "no file is named %s", name)
	})
	to, stop := connect(services, client.Config{})
	defer stop()

	_, err := load.Call(ctx, to, []byte("a.txt"))
	if e, ok := errors.AsType[*call.Error](err); ok {
		fmt.Println(errors.Is(err, call.NotFound), e.Retryable, e.Message)
	}
	// Output: true false no file is named a.txt
}

func ExampleInterceptor() {
	trace := func(ctx context.Context, info call.Info) (context.Context, func(error), error) {
		done := func(err error) { fmt.Println(info.Service, info.Method, err) }
		return call.WithHeader(ctx, "traceparent", "00-4bf9-00f0-01"), done, nil
	}
	services := call.NewServices() // a server's interceptors go here
	upper.Handle(services, func(ctx context.Context, _ []byte) ([]byte, error) {
		call.SetReplyHeader(ctx, "seen", call.Header(ctx, "traceparent"))
		return nil, nil
	})
	to, stop := connect(services, client.Config{Calls: call.Config{Interceptors: []call.Interceptor{trace}}})
	defer stop()

	ctx := call.WithReplyHeaders(context.Background())
	_, err := upper.Call(ctx, to, nil)
	fmt.Println(call.ReplyHeader(ctx, "seen"), err)
	// Output:
	// files Upper <nil>
	// 00-4bf9-00f0-01 <nil>
}

func ExampleServices_Restrict() {
	ctx, services := context.Background(), call.NewServices()
	to, stop := connect(services, client.Config{})
	defer stop()

	disks := call.NewPool("disks", 8, 100) // 8 calls run and 100 wait
	load.Handle(services, toUpper, call.In(disks))
	upper.Handle(services, toUpper, call.Inline())

	services.Restrict(files, call.Rule{Operator: true}, call.Rule{App: "etl", Network: netip.MustParsePrefix("10.0.0.0/8")})
	_, err := upper.Call(ctx, to, nil)
	fmt.Println(err)
	// Output: denied: this caller may not use service "files"
}

func ExampleCaller() {
	ctx, services := context.Background(), call.NewServices()
	load.Handle(services, func(ctx context.Context, name []byte) ([]byte, error) {
		return upper.Call(ctx, call.Caller(ctx).Target(), name)
	})
	callbacks := call.NewServices()
	upper.Handle(callbacks, toUpper)
	to, stop := connect(services, client.Config{Services: callbacks})
	defer stop()

	reply, err := load.Call(ctx, to, []byte("back"))
	fmt.Println(string(reply), err)
	// Output: BACK <nil>
}

func ExampleMethod_InClass() {
	ctx, services := context.Background(), call.NewServices()
	upper.Handle(services, toUpper)
	to, stop := connect(services, client.Config{Lanes: true})
	defer stop()

	urgent := upper.InClass(call.Control).Idempotent()
	large := upper.InClass(call.Bulk).Compressed()
	future := large.Start(ctx, to, bytes.Repeat([]byte("a"), 1<<20))
	reply, err := urgent.Call(ctx, to, []byte("now"))
	fmt.Println(string(reply), err)
	reply, err = future.Wait()
	fmt.Println(len(reply), err)
	// Output:
	// NOW <nil>
	// 1048576 <nil>
}
