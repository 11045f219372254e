package frontend

import (
	"encoding/hex"
	"fmt"
	"net/http"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
)

// lookup answers with the index of a leaf hash, or with its proof.
func (a *api) lookup(w http.ResponseWriter, r *http.Request, digits string) error {
	if !a.log.Dedup || !a.log.Kind.Traits().Lookup {
		return kind.Refuse(http.StatusNotFound, "this log keeps no index of leaf hashes, as only a bytes log, or one like it, does with dedup on; read its tiles instead")
	}
	hash, err := hex.DecodeString(digits)
	if err != nil || len(hash) != tlog.HashSize {
		return kind.Refuse(http.StatusBadRequest, "lookup takes a leaf hash as 64 hex digits: the SHA-256 of a zero byte and then the entry")
	}
	wantsProof, err := kind.QueryFlag(r.URL.Query(), "proof")
	if err != nil {
		return err
	}
	found, damaged, err := a.stored.LookUpDedupKeys(r.Context(), []tlog.Hash{tlog.Hash(hash)})
	if len(damaged) > 0 {
		err = fmt.Errorf("the dedup record is %w", logstore.ErrDamaged)
	}
	if err != nil {
		return err
	}
	absent := kind.Refuse(http.StatusNotFound, "no published entry has that leaf hash, which is the SHA-256 of a zero byte and then the entry")
	position, ok := found[tlog.Hash(hash)]
	if !ok {
		return absent
	}
	// A recovery writes dedup records for a tree that is still to be published.
	published, err := a.checkpoint(r.Context())
	if err != nil {
		return err
	}
	if position.Index >= published.Tree.N {
		return absent
	}
	if !wantsProof {
		return writeJSON(w, http.StatusOK, map[string]int64{"index": position.Index})
	}
	response, err := a.proveIn(r.Context(), published, position.Index, nil)
	return writeOK(w, response, err)
}
