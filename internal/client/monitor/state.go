// Package monitor keeps watch on a log. An [Audit] checks all of its entries and its search
// index, and a [Tail] takes each new entry as it arrives. Both can resume from a state
// file, and both keep the signed evidence of a fork or a rollback.
package monitor

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/query"
)

// ErrCannotResume comes with a [client.PrunedError] that hides what a state needs.
var ErrCannotResume = errors.New("the run can't resume")

const stateVersion = 1

// A state is what a monitor keeps between runs. Its file has a header with the cursor,
// and then the checkpoint.
type state struct {
	// file is nil if nothing is kept.
	file *client.StateFile
	// owner is "audit" or "tail".
	owner string
	// checkpoint is the newest one that passed, which every later one must extend.
	checkpoint client.Checkpoint
	// cursor is an audit's rotation. A tail uses only Next, for the first entry not yet taken.
	cursor client.RereadCursor
	// saved is what the file holds.
	saved []byte
}

func (s *state) header() []byte {
	header := fmt.Appendf(nil, "kiln %s state v%d\nnext %d\n", s.owner, stateVersion, s.cursor.Next)
	if s.owner == "audit" {
		header = fmt.Appendf(header, "end %d\n", s.cursor.End)
	}
	return append(header, '\n')
}

// load takes up what an earlier run saved, if there was one.
func (s *state) load(trust client.Trust) (err error) {
	if s.file == nil || !s.file.Existed {
		return nil
	}
	s.saved = s.file.Text
	var owner string
	var version int
	// The header is judged by writing it again, so it doesn't matter where the scan stops.
	_, _ = fmt.Sscanf(string(s.file.Text), "kiln %s state v%d\nnext %d\nend %d", &owner, &version, &s.cursor.Next, &s.cursor.End)
	note, whole := bytes.CutPrefix(s.file.Text, s.header())
	switch {
	case s.owner == "audit" && version == 0:
		// A bare checkpoint is the state of an audit whose rotation is yet to start.
	case owner != s.owner:
		return fmt.Errorf("%s isn't a state that %s kept; give %[2]s a file of its own", s.path(), s.owner)
	case version > stateVersion:
		return fmt.Errorf("%s was written by a newer Kiln; upgrade this one", s.path())
	case !whole || s.cursor.Next < 0 || s.owner == "audit" && s.cursor.Next > s.cursor.End:
		return fmt.Errorf("the cursor in the first lines of %s is damaged; correct it, or remove the file to start afresh", s.path())
	}
	if s.checkpoint, err = trust.VerifyStored(note); err != nil {
		return fmt.Errorf("the state in %s can't be used: %w\nIf the log has changed its key, get a new key file from `kiln keys`, which lists the retired ones. To start afresh, remove the file", s.path(), err)
	}
	return nil
}

func (s *state) save() error {
	text := append(s.header(), s.checkpoint.Note...)
	if s.file == nil || s.checkpoint.Note == nil || bytes.Equal(text, s.saved) {
		return nil
	}
	s.saved = text
	return s.file.Save(text)
}

func (s *state) path() string {
	if s.file == nil {
		return ""
	}
	return s.file.Path
}

// EvidencePrefix starts the names of files of evidence that have no state to lie beside.
const EvidencePrefix = "kiln-evidence"

// KeepEvidence saves the two signed notes behind a [client.Conflict] or a [query.FalseIndex],
// and adds their files' names to the error. Each name is the prefix, a size and a hash, so
// a later run never overwrites other evidence. If the prefix is empty, or saving fails, the
// error quotes the notes. Any other error is returned as it is.
func KeepEvidence(prefix string, err error) error {
	name := func(size int64, hash [32]byte) string { return fmt.Sprintf("%s.%d-%x", prefix, size, hash[:8]) }
	var paths []string
	var notes [][]byte
	if conflict, ok := errors.AsType[*client.Conflict](err); ok {
		for _, c := range []client.Checkpoint{conflict.Earlier, conflict.Later} {
			paths, notes = append(paths, name(c.Tree.N, c.Tree.Hash)+".checkpoint"), append(notes, c.Note)
		}
	} else if refuted, ok := errors.AsType[*query.FalseIndex](err); ok {
		base := name(refuted.Index.Tree.N, sha256.Sum256(refuted.Index.File))
		paths, notes = []string{base + ".statement", base + ".checkpoint"}, [][]byte{refuted.Index.File, refuted.Checkpoint.Note}
	} else {
		return err
	}
	if prefix != "" {
		saveErr := errors.Join(client.SaveFile(paths[0], notes[0], 0o644), client.SaveFile(paths[1], notes[1], 0o644))
		if saveErr == nil {
			return fmt.Errorf("%w\nThe signed evidence is kept in %s and %s", err, paths[0], paths[1])
		}
		err = errors.Join(err, saveErr)
	}
	return fmt.Errorf("%w\nKeep these two signed notes as evidence:\n\n%s\n%s", err, notes[0], notes[1])
}
