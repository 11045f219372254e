package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
)

var writerName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token [NAME]",
		Short: "Make a writer's or a reader's token, and its lines for the config",
		Long: `Make a random token for a writer, and print the lines to list under a log's
"writers:". They hold only the token's SHA-256, so the config can be public. Kiln
keeps no copy of the token. The lines state its role, and a config that has them in
another role's list is refused.

With --reader it is for "readers:", a list that makes a log private for good.`,
		Example: `  kiln token ci
  kiln token ci --save ci.token >> logs.yaml
  kiln token auditor --reader`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	save := cmd.Flags().String("save", "", "write the token to a new `FILE` that only you can read, and don't print it")
	reader := cmd.Flags().Bool("reader", false, "make it for a reader of a private log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role, variable := "writer", tokenVariable
		if *reader {
			role, variable = "reader", readTokenVariable
		}
		name := append(args, role)[0]
		if !writerName.MatchString(name) {
			return usagef("a %s's name is 1 to 63 letters, digits and . _ @ -, and starts with a letter or a digit", role)
		}
		token, sum := admin.NewToken()
		result := map[string]string{"name": name, "role": role, "token_sha256": sum}
		if strings.EqualFold(name, "null") {
			name = `"` + name + `"`
		}
		text := fmt.Sprintf("      - name: %s\n        role: %s\n        token_sha256: %s\n", name, role, sum)
		if *save != "" {
			if err := createFile(*save, []byte(token+"\n"), 0o600); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Saved the token in %s. Keep it secret.\n", escape(*save))
		} else {
			result["token"] = token
			text = fmt.Sprintf("Give this to the %s, and keep it secret:\n\n%s=%s\n\nPut this in the log's config:\n\n    %ss:\n%s", role, variable, token, role, text)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}
