package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v3"

	"github.com/kiln-log/kiln/internal/config"
)

const maxSamconfigBytes = 1 << 20

// A samconfig is what SAM's config file says to `sam deploy`.
type samconfig struct {
	// path is empty if there is no such file.
	path                   string
	stack, region, profile string
	hasBucket, hasTags     bool
}

// readSamconfig reads the file that SAM would.
func readSamconfig() (samconfig, error) {
	for _, path := range []string{"samconfig.toml", "samconfig.yaml", "samconfig.yml"} {
		text, err := config.ReadText(path, maxSamconfigBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return samconfig{}, err
		}
		return parseSamconfig(path, text)
	}
	return samconfig{}, nil
}

func parseSamconfig(path string, text []byte) (samconfig, error) {
	unmarshal := yaml.Unmarshal
	if filepath.Ext(path) == ".toml" {
		unmarshal = toml.Unmarshal
	}
	type command struct{ Parameters map[string]any }
	var document struct {
		Default struct{ Global, Deploy command }
	}
	if err := unmarshal(text, &document); err != nil {
		return samconfig{}, fmt.Errorf("%s: %w", path, err)
	}
	settings := map[string]any{}
	maps.Copy(settings, document.Default.Global.Parameters)
	maps.Copy(settings, document.Default.Deploy.Parameters)
	get := func(key string) string {
		value, _ := settings[key].(string)
		return value
	}
	// Nothing shows whether a saved value is an edit, or is older than a deploy from another clone.
	if settings["parameter_overrides"] != nil {
		return samconfig{}, fmt.Errorf("%s has parameter_overrides, which could reset the stack's values; delete that setting, as a live stack keeps its own. To change one, or for a new stack, run make deploy PARAMETERS=\"Name=value\"", path)
	}
	return samconfig{
		path: path, stack: get("stack_name"), region: get("region"), profile: get("profile"),
		hasBucket: get("s3_bucket") != "", hasTags: settings["tags"] != nil,
	}, nil
}

// writeSamconfig saves where the stack is, and no parameter, which could go stale.
func writeSamconfig(stack, region string) error {
	const text = "version = 0.1\n\n[default.global.parameters]\nstack_name = %q\nregion = %q\n"
	fmt.Println("samconfig.toml now holds the stack's name and region, for the next make deploy.")
	return os.WriteFile("samconfig.toml", fmt.Appendf(nil, text, stack, region), 0o644)
}
