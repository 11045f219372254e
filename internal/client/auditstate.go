package client

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	// An audit's state is this header, and then the checkpoint.
	auditLabel   = "kiln audit state v"
	auditHeader  = auditLabel + "%d\nnext %d\nend %d\n\n"
	auditVersion = 1
)

// An AuditState is what a monitor keeps between two audits.
type AuditState struct {
	// Checkpoint is the last one that passed.
	Checkpoint Checkpoint
	Rotation   Rotation
}

// Text returns the state as it is saved.
func (s AuditState) Text() []byte { return append(s.Rotation.header(), s.Checkpoint.Note...) }

func (r Rotation) header() []byte {
	return fmt.Appendf(nil, auditHeader, auditVersion, r.Next, r.End)
}

// CutAuditState splits a saved state into its checkpoint, for the caller to verify, and
// its cursor. A bare checkpoint is a state whose rotation is yet to start.
func CutAuditState(text []byte) (note []byte, r Rotation, err error) {
	if !bytes.HasPrefix(text, []byte(auditLabel)) {
		return text, r, nil
	}
	var version int
	_, err = fmt.Sscanf(string(text), auditHeader, &version, &r.Next, &r.End)
	note, whole := bytes.CutPrefix(text, r.header())
	switch {
	case version > auditVersion:
		return nil, r, errors.New("it was written by a newer Kiln; upgrade this one")
	case err != nil || !whole || r.Next < 0 || r.Next > r.End:
		return nil, r, errors.New("its cursor is damaged; delete its first four lines, so that it starts with the checkpoint")
	}
	return note, r, nil
}
