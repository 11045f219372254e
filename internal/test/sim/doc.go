// Package sim is the fault simulation. It has only tests.
//
// A history runs the real frontend, manager and Operation on virtual time, as
// many processes that share one store. Every storage call, signature and request
// to a witness takes a time, and may meet a fault, that follows from the seed and
// from who makes the call. No two different calls land at one instant, so a seed
// always gives the same history. An oracle that shares no code with the
// sequencer looks at each write as it lands.
//
// One history in fifteen is of a trail, public or private, with its keeper. It meets
// the same faults, and lasts for some weeks, in which entries are erased, retentions
// and holds change, and programs with the old config run on. A keeper's clock may be
// days out, and its record lost. Old files of bodies are put back, and false ones are
// planted. The oracle parses leaves and files by itself, and checks that:
//
//   - no write or delete takes a body unless a published erasure or expiry names it;
//   - no expiry takes a body younger than its retention, or is queued under a stored
//     hold, or within 7 days of a doubt by the keepers' clocks;
//   - no import, and no overwrite, brings a body back;
//   - once the faults stop, no file has a removed body or its terms, full tiles are
//     merged, all that is old enough expires, and a new erasure takes minutes.
//
// Parked tickets and orphaned spills may outlast an erasure, so they aren't searched.
//
// TestFailovers has histories of its own, of replicas whose database goes back in time.
//
// To run only the trails among some histories:
//
//	go test ./internal/test/sim -run 'TestHistories|TestMoves' -histories 10000 -trails
//
// To watch one history:
//
//	go test ./internal/test/sim -run TestHistories -seed 17 -v
package sim
