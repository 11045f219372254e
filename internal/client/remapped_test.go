package client_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAPrivateLogIsKnownAsOneWhateverAPIGatewayCallsItsChallenge(t *testing.T) {
	t.Parallel()
	for _, header := range []string{"WWW-Authenticate", "x-amzn-Remapped-WWW-Authenticate"} {
		source, _ := open(t, must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		}))
		if _, err := source.About(t.Context()); !errors.Is(err, client.ErrNotReader) {
			t.Errorf("with %s, the error is %v", header, err)
		}
	}
}
