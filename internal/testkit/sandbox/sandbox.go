// Package sandbox runs a test on what looks like a machine of its own, so that it can use
// fixed ports and paths. That takes Linux and root.
package sandbox

const (
	// Host is the machine's name, which resolves to Address.
	Host = "worker-1"
	// Address is its only one beside loopback. No packet can leave the machine.
	Address = "192.0.2.1"
)
