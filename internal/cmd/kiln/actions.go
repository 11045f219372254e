package main

import (
	"errors"
	"os"

	"github.com/kiln-log/kiln/internal/client"
)

// GitHub Actions sets these for a job that has `permissions: id-token: write`.
const (
	actionsURLVariable    = "ACTIONS_ID_TOKEN_REQUEST_URL"
	actionsSecretVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"
)

// jobToken returns the token of a job in GitHub Actions, or nil anywhere else.
func (a *adding) jobToken() *client.Token {
	url, secret := os.Getenv(actionsURLVariable), os.Getenv(actionsSecretVariable)
	if url == "" || secret == "" {
		return nil
	}
	return client.ActionsToken(url, secret, a.jobAudience, stillTrying(a.cmd, a.bar))
}

// jobAudience is the user's word alone. A log that could choose it would get a
// token that is good at another log, or at a cloud.
func (a *adding) jobAudience() (string, error) {
	if a.audience != "" {
		return a.audience, nil
	}
	if origin := a.settings.options.Origin; origin != "" {
		return origin, nil
	}
	if a.settings.policy == nil {
		return "", errors.New("the log wants a token; for this job's own, give the log's key with --key, or its audience with --audience")
	}
	return a.settings.policy.Logs[0].Origin, nil
}
