package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
)

const (
	tokenVariable     = "KILN_TOKEN"
	readTokenVariable = "KILN_READ_TOKEN"
	readTokenFile     = "read-token-file"
	// maxTokenBytes has room for an OIDC token.
	maxTokenBytes = 16 << 10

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

// readTokenFlag adds --read-token-file to a command, for [readerToken] to read.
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
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		choice := client.PlainHTTP{Allowed: *allowed, Advice: ", or give --" + name + " on a network that you trust"}
		cmd.SetContext(client.WithPlainHTTP(cmd.Context(), choice))
	}
}

// readerToken returns the reader's token for a log, or nil if none was given.
func readerToken(cmd *cobra.Command, log *client.Source) (*client.Token, error) {
	if log.URL == "" {
		return nil, nil
	}
	path, _ := cmd.Flags().GetString(readTokenFile)
	token, err := readSecret(readTokenFile, path, readTokenVariable)
	if err != nil || token == "" {
		return nil, err
	}
	sent := false
	return client.TokenOnDemand(func() (string, error) {
		// A platform replaces the file of an OIDC token before that expires.
		if info, err := os.Stat(path); sent && err == nil && info.Mode().IsRegular() {
			return readSecret(readTokenFile, path, readTokenVariable)
		}
		sent = true
		return token, nil
	}), nil
}

// readSecret returns the token in a file, or with no path the one in a variable.
func readSecret(flag, path, variable string) (string, error) {
	where, token := "$"+variable, os.Getenv(variable)
	if path != "" {
		text, err := config.ReadText(path, maxTokenBytes)
		// Kiln's tokens and OIDC tokens start so, and the error would quote them.
		looksLikeToken := len(path) > 64 && (strings.HasPrefix(path, "kiln_") || strings.HasPrefix(path, "eyJ"))
		if err != nil && looksLikeToken {
			return "", usagef("--%s takes a file's name; put the token itself in $%s", flag, variable)
		} else if err != nil {
			return "", err
		}
		where, token = path, string(text)
	}
	token = strings.TrimPrefix(strings.TrimSpace(token), variable+"=")
	emptyFile := path != "" && token == ""
	if emptyFile || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the token alone: one word of ASCII, as `kiln token --save` writes it", where)
	}
	return token, nil
}
