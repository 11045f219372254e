package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/kiln-log/kiln/internal/store"
)

const maxListBytes = 1 << 20

// LogURLs returns the URL of each public log that a write side serves.
func LogURLs(ctx context.Context, base string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/logs", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var list struct{ Logs []string }
	if json.NewDecoder(io.LimitReader(response.Body, maxListBytes)).Decode(&list) != nil || list.Logs == nil {
		return nil, fmt.Errorf("%s answered %d, with no list of logs", request.URL, response.StatusCode)
	}
	for i, name := range list.Logs {
		list.Logs[i] = base + "/logs/" + url.PathEscape(name)
	}
	return list.Logs, nil
}

// PrivateLogs returns a finding for each private log in a stack's bucket. No list
// shows them, and each takes a token of its own, so they are left to the operator.
func PrivateLogs(ctx context.Context, objects store.Objects, base string) (found []Finding) {
	root := store.RestrictedPrefix + store.RestrictedPath("")
	for after := ""; ; {
		listed, err := objects.List(ctx, root, after, 1)
		if err != nil {
			f := failed("allow s3:ListBucket to whoever runs the doctor", "%v", err)
			f.Check = "private logs"
			return append(found, f)
		}
		if len(listed) == 0 {
			return found
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(listed[0].Key, root), "/")
		f := skipped(fmt.Sprintf("to check it, run kiln doctor %s/logs/%s --read-token-file FILE", base, name))
		f.Check = "private log"
		// No file's name sorts after a tilde.
		found, after = append(found, f), max(root+name+"/~", listed[0].Key)
	}
}
