package sandbox

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// makeNetwork brings up the namespace's only interface, and gives it Address too.
func makeNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	alias, err := unix.NewIfreq("lo:host")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback),
		alias.SetInet4Addr(netip.MustParseAddr(Address).AsSlice()),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
		unix.Sethostname([]byte(Host)),
	)
}
