package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
)

const (
	tokenVariable     = "KILN_TOKEN"
	readTokenVariable = "KILN_READ_TOKEN"
	readTokenFile     = "read-token-file"
	// GitHub Actions sets these for a job that has `permissions: id-token: write`.
	actionsURLVariable    = "ACTIONS_ID_TOKEN_REQUEST_URL"
	actionsSecretVariable = "ACTIONS_ID_TOKEN_REQUEST_TOKEN"

	readerAdvice = "Put a token that the log's config lists under readers in $" + readTokenVariable + ", or name a file that holds it with --" + readTokenFile
)

// tokenFlag adds --token-file to a command, and returns what reads the token,
// which may be empty. No flag takes the token itself: other users can see a
// command line.
func tokenFlag(cmd *cobra.Command) func() (string, error) {
	path := cmd.Flags().String("token-file", "", "read the writer's token from `FILE`, instead of $"+tokenVariable)
	allowHTTPFlag(cmd)
	return func() (string, error) { return readSecret("token-file", *path, tokenVariable) }
}

// readTokenFlag adds --read-token-file to a command, for [openSource] to read.
func readTokenFlag(cmd *cobra.Command) {
	cmd.Flags().String(readTokenFile, "", "read a private log with the token in `FILE`, instead of $"+readTokenVariable)
	allowHTTPFlag(cmd)
}

// allowHTTPFlag adds --allow-http to a command that lacks it, and passes its value to
// the library in the command's context.
func allowHTTPFlag(cmd *cobra.Command) {
	const name = "allow-http"
	if cmd.Flags().Lookup(name) != nil {
		return
	}
	allowed := cmd.Flags().Bool(name, false, "let a token go unencrypted to a host other than this machine")
	beforeRun(cmd, func() error {
		choice := client.PlainHTTP{Allowed: *allowed, Advice: ", or give --" + name + " on a network that you trust"}
		cmd.SetContext(client.WithPlainHTTP(cmd.Context(), choice))
		return nil
	})
}

func readSecret(flag, path, variable string) (string, error) {
	token, err := client.ReadToken(path, variable)
	if errors.Is(err, client.ErrTokenAsPath) {
		err = usagef("--%s takes a file's name; put the token itself in $%s", flag, variable)
	}
	return token, err
}

// A writing is a command that reaches a log as one of its writers.
type writing struct {
	cmd       *cobra.Command
	asJSON    *bool
	settings  *trustSettings
	readToken func() (string, error)
	audience  string

	// connect sets the rest. asJob means that the token is a job's in GitHub Actions.
	token *client.Token
	asJob bool
	bar   *progress

	log    *client.Target
	writer *client.Writer
}

func writerFlags(cmd *cobra.Command) *writing {
	w := &writing{cmd: cmd, asJSON: jsonFlag(cmd), settings: trustFlags(cmd), readToken: tokenFlag(cmd)}
	cmd.Flags().StringVar(&w.audience, "audience", "", "in GitHub Actions, get the job's token for `AUDIENCE` (default: the origin of --key)")
	readTokenFlag(cmd)
	return w
}

func (w *writing) connect(location string) error {
	w.bar = newProgress(w.cmd.ErrOrStderr(), "entries")
	given, err := w.readToken()
	if err := cmp.Or(err, w.settings.load()); err != nil {
		return err
	}
	url, secret := os.Getenv(actionsURLVariable), os.Getenv(actionsSecretVariable)
	switch {
	case given != "":
		w.token = client.FixedToken(given)
	case url != "" && secret != "":
		w.token, w.asJob = client.ActionsToken(url, secret, w.jobAudience, w.bar.stillTrying), true
	case w.audience != "":
		return usagef("--audience is for a job's own token in GitHub Actions, and $%s isn't set; give the job `permissions: id-token: write`", actionsURLVariable)
	}
	if w.log, err = openLog(w.cmd, location, w.settings.keys, w.bar, w.token); err == nil {
		w.writer, err = w.log.Writer(w.log.About, w.token)
	}
	return err
}

// jobAudience comes only from the user's flags. A log that could choose it would get a
// token that is good at another log, or at a cloud.
func (w *writing) jobAudience() (string, error) {
	if named := cmp.Or(w.audience, w.settings.from.Origin); named != "" {
		return named, nil
	}
	if w.settings.keys.Policy == nil {
		return "", errors.New("the log wants a token; for this job's own, give the log's key with --key, or its audience with --audience")
	}
	return w.settings.keys.Policy.Logs[0].Origin, nil
}

// adviseOnToken adds what to do about a log's refusal of the writer.
func (w *writing) adviseOnToken(err error) error {
	switch {
	case !client.IsUnauthorized(err), w.log != nil && errors.Is(err, client.ErrNotReader):
		return err
	case w.asJob:
		return fmt.Errorf("%w\nThat was this job's token from GitHub Actions. Compare the issuer, audience and claims of the log's oidc writer with the job's", err)
	}
	// Even a private log's log.json is a matter of the writer's token here.
	return fmt.Errorf("%s\nPut a token that the log's config lists in $%s, or name a file that holds it with --token-file. In GitHub Actions, a job with `id-token: write` needs only --key", err.Error(), tokenVariable)
}
