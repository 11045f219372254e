package main

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// pair is Name=value, where the value may be in quotes. No parameter's holds one.
var pair = regexp.MustCompile(`^([A-Za-z0-9]+)=(?:"([^"\\]*)"|'([^'"\\]*)'|([^\s"'\\]*))(?:\s+|$)`)

// formatPairs quotes each value, as SAM passes over an empty one that isn't.
func formatPairs(values map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := key
		if strings.ContainsAny(key, " =") { // Only a tag's can.
			name = `"` + key + `"`
		}
		pairs = append(pairs, name+`="`+values[key]+`"`)
	}
	return pairs
}

// parseRequested reads a list of pairs, with spaces between them. It refuses a name that
// the template lacks, which SAM would ignore.
func parseRequested(text string) (map[string]string, error) {
	data, err := os.ReadFile("template.yaml")
	if err != nil {
		return nil, err
	}
	var template struct {
		Parameters map[string]yaml.Node `yaml:"Parameters"`
	}
	if err := yaml.Unmarshal(data, &template); err != nil {
		return nil, fmt.Errorf("template.yaml: %w", err)
	}
	asked := map[string]string{}
	for text = strings.TrimSpace(text); text != ""; {
		m := pair.FindStringSubmatch(text)
		if m == nil || m[1] == "ParameterKey" {
			return nil, fmt.Errorf("PARAMETERS: can't read %.80q; write Name=value, with spaces between the pairs", text)
		}
		if _, ok := template.Parameters[m[1]]; !ok {
			return nil, fmt.Errorf("template.yaml has no parameter %s; it has %s", m[1], strings.Join(slices.Sorted(maps.Keys(template.Parameters)), ", "))
		}
		asked[m[1]], text = m[2]+m[3]+m[4], text[len(m[0]):]
	}
	return asked, nil
}
