// Package operator is what a node and its operator's client must agree on: the methods.
package operator

import (
	"github.com/blockd/blockd/network/call"
	"github.com/blockd/blockd/protocol/nodepb"
)

var service = call.Service{Name: "operator", Version: 1, MinVersion: 1}

// The methods. End is not idempotent only in its answer: a repeat may find no such application.
var (
	Status   = call.Proto[*nodepb.StatusRequest, *nodepb.Status](service, "Status").Idempotent()
	Drain    = call.Proto[*nodepb.DrainRequest, *nodepb.Removal](service, "Drain").Idempotent()
	Holdings = call.Proto[*nodepb.AppRequest, *nodepb.Holdings](service, "Holdings").Idempotent()
	End      = call.Proto[*nodepb.AppRequest, *nodepb.Holdings](service, "End")
)
