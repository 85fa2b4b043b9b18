// Greeter is a service and its client, in one process.
package main

import (
	"context"
	"fmt"
	"log"
	"net"

	pb "google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/blockd/blockd/client"
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/server"
)

// Both sides share this declaration. Any Protocol Buffers will do.
var hello = call.Proto[*pb.StringValue, *pb.StringValue](call.Service{Name: "greeter", Version: 1}, "Hello")

func greet(_ context.Context, name *pb.StringValue) (*pb.StringValue, error) {
	if name.GetValue() == "" {
		return nil, call.Errorf(call.Invalid, "who is there?")
	}
	return pb.String("Hello, " + name.GetValue()), nil
}

func main() {
	services := call.NewServices()
	hello.Handle(services, greet)
	s, err := server.New(server.Config{})
	check(err)
	defer s.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() { _ = s.Serve(listener, server.Handlers{Services: services}) }()

	c := client.New(client.Config{})
	defer c.Close()
	greeter := c.At(listener.Addr().String())
	reply, err := hello.Call(context.Background(), greeter, pb.String("Ada"))
	check(err)
	fmt.Println(reply.GetValue())

	_, err = hello.Call(context.Background(), greeter, pb.String(""))
	fmt.Println(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
