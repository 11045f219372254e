package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
)

const (
	// maxFetch is for both of a fetch's requests.
	maxFetch    = 3 * time.Second
	maxDocument = 256 << 10
	maxKeys     = 100
)

// keysElsewhere has the issuers that are known to keep their keys on another host.
var keysElsewhere = map[string]string{"https://accounts.google.com": "https://www.googleapis.com"}

// A keySource is an issuer, and the jwks_uri that the config gives it, if any.
type keySource struct{ url, jwksURI string }

// A keySet is an issuer's signing keys.
type keySet struct {
	keys []jose.JSONWebKey
	// unparsed has the reason for each key that can't be parsed, by its ID.
	unparsed map[string]error
}

// fetchKeys follows no redirect, and bounds the time and the size of what it reads.
func fetchKeys(ctx context.Context, source keySource) (keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, maxFetch)
	defer cancel()
	// No connection, nor a try at one, outlives the fetch.
	client := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxResponseHeaderBytes: maxDocument},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()

	address := source.jwksURI
	if address == "" {
		var err error
		if address, err = discover(ctx, client, source.url); err != nil {
			return keySet{}, err
		}
	}
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(ctx, client, address, &document); err != nil {
		return keySet{}, err
	}
	if len(document.Keys) > maxKeys {
		return keySet{}, fmt.Errorf("it lists %d keys, over the limit of %d", len(document.Keys), maxKeys)
	}
	if document.Keys == nil {
		return keySet{}, errors.New("its jwks_uri holds no list of keys")
	}
	return parseKeys(document.Keys), nil
}

// discover asks an issuer where its keys are. Only the config can name another host.
func discover(ctx context.Context, client *http.Client, issuer string) (string, error) {
	var discovered struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := getJSON(ctx, client, strings.TrimSuffix(issuer, "/")+"/.well-known/openid-configuration", &discovered); err != nil {
		return "", err
	}
	if discovered.Issuer != issuer {
		return "", fmt.Errorf("it calls itself %.255q; the config must have that exactly", discovered.Issuer)
	}
	if at := site(discovered.Keys); at == "" || at != site(issuer) && at != keysElsewhere[issuer] {
		return "", fmt.Errorf("its keys at %.255q aren't on the issuer's own scheme, host and port, so the config must give that URL as jwks_uri", discovered.Keys)
	}
	return discovered.Keys, nil
}

// parseKeys goes on past a key that it doesn't understand, as RFC 7517 asks.
func parseKeys(published []json.RawMessage) keySet {
	set := keySet{unparsed: map[string]error{}}
	for _, raw := range published {
		var label struct {
			ID  string `json:"kid"`
			Use string `json:"use"`
		}
		// If this fails, so does parsing the key.
		_ = json.Unmarshal(raw, &label)
		var key jose.JSONWebKey
		switch err := key.UnmarshalJSON(raw); {
		case label.Use != "" && label.Use != "sig":
		case err != nil:
			set.unparsed[label.ID] = err
		case !key.IsPublic():
			set.unparsed[label.ID] = errors.New("it isn't a public key")
		default:
			set.keys = append(set.keys, key)
		}
	}
	return set
}

// site returns a URL's scheme, host and port, or "" if it is malformed.
func site(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

func getJSON(ctx context.Context, client *http.Client, address string, value any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%.255q answers %d, and only a 200 will do", address, response.StatusCode)
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxDocument)).Decode(value); err != nil {
		return fmt.Errorf("%.255q doesn't give JSON of at most %d bytes: %w", address, maxDocument, err)
	}
	return nil
}
