package main

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// An entryReport is a checked entry, as JSON.
type entryReport struct {
	Index    int64  `json:"index"`
	LeafHash string `json:"leaf_hash"`
	// Entry is the exact bytes, in base64, and Text is for people.
	Entry     []byte   `json:"entry,omitzero"`
	Text      string   `json:"text"`
	Timestamp int64    `json:"timestamp,omitempty"`
	Remarks   []string `json:"remarks,omitempty"`
	attributionReport
	// Undecided means that a search couldn't tell whether it matches.
	Undecided bool `json:"undecided,omitempty"`
	// Erased means that the body is gone, by an erasure or, if Expired is set too, by an expiry.
	Erased    bool           `json:"erased,omitempty"`
	Expired   bool           `json:"expired,omitempty"`
	RemovedBy *removalReport `json:"removed_by,omitempty"`
	// Erases and Expires are set if the entry is itself an erasure or an expiry.
	Erases  string `json:"erases,omitempty"`
	Expires *int64 `json:"expires_below,omitempty"`
}

// A removalReport is the erasure or expiry that accounts for a body.
type removalReport struct {
	Index int64 `json:"index"`
	attributionReport
	Reason    string `json:"reason,omitempty"`
	Retention string `json:"retention,omitempty"`
}

// removalMark returns a word for a leaf that is gone, or that removes others, or else "".
func removalMark(leaf kind.Leaf) string {
	switch {
	case leaf.Gone != nil && leaf.Gone.Removes.IsExpiry():
		return "expired"
	case leaf.Gone != nil:
		return "erased"
	case leaf.Removes == nil:
		return ""
	case leaf.Removes.IsExpiry():
		return "expiry"
	}
	return "erasure"
}

// reportEntry returns an [entryReport], and beside it the kind's own fields.
func reportEntry(format kind.Format, index int64, leaf kind.Leaf, undecided bool) joinedObjects {
	e := entryReport{
		Index: index, LeafHash: fmt.Sprintf("%x", leaf.Hash[:]), Entry: leaf.Entry, Text: client.Describe(format, leaf), Timestamp: leaf.Timestamp,
		Remarks: leaf.Remarks, attributionReport: reportAttribution(format, leaf.Header), Undecided: undecided,
	}
	if gone := leaf.Gone; gone != nil {
		e.Erased, e.Expired = true, gone.Removes.IsExpiry()
		e.RemovedBy = &removalReport{gone.Index, reportAttribution(format, gone.Header), string(gone.Entry), gone.Removes.Written}
	}
	if removes := leaf.Removes; removes != nil && removes.IsExpiry() {
		e.Expires = new(removes.End())
	} else if removes != nil {
		e.Erases = kind.FormatRanges(removes.Ranges)
	}
	report := joinedObjects{e}
	if detailer, ok := format.(kind.Detailer); ok {
		if fields := detailer.Fields(leaf); len(fields) > 0 {
			report = append(report, fields)
		}
	}
	return report
}

// joinedObjects is one JSON object with the fields of several, none of them empty.
type joinedObjects []any

func (objects joinedObjects) MarshalJSON() ([]byte, error) {
	var fields [][]byte
	for _, object := range objects {
		var b bytes.Buffer
		if err := printJSON(&b, object); err != nil {
			return nil, err
		}
		fields = append(fields, b.Bytes()[len("{"):b.Len()-len("}\n")])
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(","))), nil
}

// An attributionReport is a log's word on who sent an entry, and when. It is empty
// for a log that doesn't say.
type attributionReport struct {
	Time     string `json:"time,omitempty"`
	Writer   string `json:"writer,omitempty"`
	Identity string `json:"identity,omitempty"`
}

func reportAttribution(format kind.Format, header []byte) attributionReport {
	if a, _, ok := client.CutHeader(format, header); ok {
		return attributionReport{kind.FormatTime(a.Time), a.Name, a.Identity()}
	}
	return attributionReport{}
}

// proofAttribution reads a proof's header, if the log has signed that its kind has them.
func proofAttribution(c client.Checkpoint, proof client.Proof) attributionReport {
	return reportAttribution(clients.All()[c.Kind].Format, proof.Extra)
}

func (r attributionReport) print(w io.Writer) {
	printField(w, "time", r.Time)
	printField(w, "writer", r.Writer)
	printField(w, "identity", r.Identity)
}

// columns returns the three values, each before a tab, which none of them holds.
func (r attributionReport) columns() string {
	if r.Time == "" {
		return ""
	}
	return fmt.Sprintf("%s\t%s\t%s\t", r.Time, escape(r.Writer), escape(r.Identity))
}

// A checkpointReport says which checkpoint a result rests on.
type checkpointReport struct {
	Origin    string            `json:"origin"`
	Size      int64             `json:"size"`
	Root      string            `json:"root"`
	Signers   []string          `json:"signers"`
	Witnesses []policy.Cosigner `json:"witnesses"`
}

func reportCheckpoint(c client.Checkpoint) checkpointReport {
	return checkpointReport{c.Origin, c.Tree.N, c.Tree.Hash.String(), append([]string{}, c.Signers...), append([]policy.Cosigner{}, c.Cosigners...)}
}

func (r checkpointReport) print(w io.Writer) {
	printField(w, "origin", r.Origin)
	printField(w, "tree size", r.Size)
	printField(w, "root", r.Root)
	for _, key := range r.Signers {
		printField(w, "signed by", checkpoint.ShortKey(key))
	}
	for _, witness := range r.Witnesses {
		printField(w, "witness", fmt.Sprintf("%s (%s) at %s", witness.Name, checkpoint.ShortKey(witness.VerifierKey), witness.Time.Format(time.RFC3339)))
	}
}

func (p *progress) tellRemarks(index int64, leaf kind.Leaf) {
	for _, text := range leaf.Remarks {
		p.tell("kiln: remark on entry %d: %s", index, text)
	}
}
