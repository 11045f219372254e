package bytes

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// Client returns what the command line knows of the kind.
func Client() kind.Client {
	return kind.Client{
		Format: Format{}, AddRoute: "add", Bytes: kind.ByteWrites{Verbatim: true},
		Workload: func(size, batch int, _ []string) (kind.Workload, error) { return Workload(size, batch), nil },
	}
}

type entries struct {
	size, batch int
	seed        [32]byte
}

// Workload returns random entries of one size. With a batch of 1 each goes to
// add, as any tlog-tiles log has it, and otherwise to add-batch.
func Workload(size, batch int) kind.Workload {
	e := entries{size: size, batch: batch}
	rand.Read(e.seed[:])
	route := "add"
	if batch > 1 {
		route = "add-batch"
	}
	return kind.Workload{
		Format: Format{}, Route: route, ContentType: "application/octet-stream", Entries: batch,
		AppendBody: e.appendBody, Assignments: e.assignments,
	}
}

func (e entries) appendBody(b []byte, n uint64) []byte {
	binary.BigEndian.PutUint64(e.seed[:], n)
	random := mathrand.NewChaCha8(e.seed)
	for range e.batch {
		if e.batch > 1 {
			b = binary.BigEndian.AppendUint16(b, uint16(e.size))
		}
		b = slices.Grow(b, e.size)[:len(b)+e.size]
		_, _ = random.Read(b[len(b)-e.size:]) // It never fails.
	}
	return b
}

func (e entries) assignments(n uint64, answer []byte) (all []kind.Assignment, err error) {
	told := struct{ Indexes []int64 }{make([]int64, 1, e.batch)}
	if e.batch > 1 {
		err = json.Unmarshal(answer, &told)
	} else {
		told.Indexes[0], err = strconv.ParseInt(string(bytes.TrimSpace(answer)), 10, 64)
	}
	if err != nil || len(told.Indexes) != e.batch {
		return nil, fmt.Errorf("the answer %.60q is not an index for each entry", answer)
	}
	body := e.appendBody(nil, n)
	stride := len(body) / e.batch
	for i, index := range told.Indexes {
		end := (i + 1) * stride
		all = append(all, kind.Assignment{Index: index, LeafHash: tiles.LeafHash(body[end-e.size : end])})
	}
	return all, nil
}
