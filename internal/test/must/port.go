package must

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// A Cleaner is told what to do at the end. A [testing.T] is one.
type Cleaner interface{ Cleanup(func()) }

// FreePort returns a loopback TCP port that stays the caller's until the end, whether
// or not a server listens on it. It is below the range from which systems pick ports, and
// holding its UDP twin keeps it from other tests, in any process.
func FreePort(c Cleaner) string {
	var err error
	for range 100 {
		port := fmt.Sprint(20_000 + rand.IntN(10_000))
		var twin net.PacketConn
		if twin, err = net.ListenPacket("udp", "127.0.0.1:"+port); err != nil {
			continue
		}
		c.Cleanup(func() { twin.Close() })
		var probe net.Listener
		if probe, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			probe.Close()
			return port
		}
	}
	panic(fmt.Sprint("no port is free: ", err))
}

// FreeAddress is [FreePort] with its host.
func FreeAddress(c Cleaner) string { return "127.0.0.1:" + FreePort(c) }
