// Package rekor is the kind for Sigstore: a log that takes signatures by the write
// API of Rekor v2, and has its leaves, so that cosign works against it unchanged.
//
// The frontend verifies a request and queues the finished leaf. From then on the log
// is one of package bytes. Rekor's messages are protocol buffers in JSON, and few
// enough that no function has to link a library for them.
package rekor

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

const (
	addRoute = "api/v2/log/entries"
	// maxBody is Rekor's default. It leaves room for a whole envelope, so that its
	// sender is told what to send instead.
	maxBody = 4 << 20
)

var hostName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$`)

type log struct {
	Format
	kind.Builder
	traits  kind.Traits
	maxLeaf int
}

var _ interface {
	kind.Detailer
	kind.Publisher
} = log{}

// New builds the kind for one log.
func New(settings *config.Log, s *config.Section) kind.Kind {
	if settings.Origin != "" && !hostName.MatchString(settings.Origin) {
		s.Outer().Errorf("origin", "is a rekor log, and cosign accepts a checkpoint only if its origin is the host of the log's URL in the trusted root; "+
			"write a bare host name in lower case, with no port or path, such as %q. It only names the log, and needn't resolve", suggestHost(settings.Origin))
	}
	// Even a private log dedups. To repeat an entry takes its signature, which can't be guessed.
	settings.Dedup = settings.Dedup || !s.Outer().Has("dedup")
	plain := bytes.New(settings, s)
	return log{Builder: plain, traits: plain.Traits(), maxLeaf: settings.MaxEntryBytes}
}

// suggestHost turns example.com/logs/sigs into sigs.example.com.
func suggestHost(origin string) string {
	parts := strings.Split(strings.TrimRight(strings.ToLower(origin), "/"), "/")
	host, _, _ := strings.Cut(parts[0], ":")
	if len(parts) > 1 {
		host = parts[len(parts)-1] + "." + host
	}
	if !hostName.MatchString(host) {
		return "rekor.example.com"
	}
	return host
}

func (l log) Traits() kind.Traits { return l.traits }

func (l log) Routes() []kind.Route {
	return []kind.Route{{Path: addRoute, MaxBody: maxBody, Submit: l.submit}}
}

func (l log) submit(r kind.Request) (kind.Submission, error) {
	b, err := accept(r.Body)
	if err != nil {
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "%v", err)
	}
	leaf := b.encode()
	if len(leaf) > l.maxLeaf {
		return kind.Submission{}, kind.Refuse(http.StatusRequestEntityTooLarge, "its entry would have %d bytes, and the log's limit is %d; send a smaller certificate", len(leaf), l.maxLeaf)
	}
	return kind.Submission{Entries: [][]byte{leaf}, Status: http.StatusCreated, Answer: func(o kind.Outcome) (kind.Response, error) {
		return answer(leaf, o)
	}}, nil
}

// answer writes a TransparencyLogEntry, with every field, as Rekor does.
func answer(leaf []byte, o kind.Outcome) (kind.Response, error) {
	in, err := o.Include(o.Results[0].Index)
	if err != nil {
		return kind.Response{}, err
	}
	// A client checks only the key that the answer names. During a rotation, the
	// oldest is the one that every trusted root has.
	keys := logKeys(in.Signers)
	if len(keys) == 0 {
		return kind.Response{}, errors.New("none of the log's Ed25519 keys has signed its checkpoint")
	}
	index := strconv.FormatInt(in.Index, 10)
	return kind.JSON(map[string]any{
		"logIndex":         index,
		"logId":            keyID{keys[0].id},
		"kindVersion":      map[string]string{"kind": hashedRekord, "version": apiVersion},
		"integratedTime":   "0",
		"inclusionPromise": nil,
		"inclusionProof": map[string]any{
			"logIndex":   index,
			"rootHash":   in.Tree.Hash[:],
			"treeSize":   strconv.FormatInt(in.Tree.N, 10),
			"hashes":     append([]tlog.Hash{}, in.Path...), // An empty path is [], and not null.
			"checkpoint": map[string]string{"envelope": string(in.Checkpoint)},
		},
		"canonicalizedBody": leaf,
	})
}
