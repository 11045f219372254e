package config

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kiln-log/kiln/internal/search"
)

func readSearch(outer *Section, log *Log) *search.Rules {
	if follower, ok := log.Followers["search"]; ok {
		rules, _ := follower.Settings.(*search.Rules)
		return rules
	}
	if !outer.Has("search") {
		return nil
	}
	s := outer.section("search")
	defer s.close()
	var fields []string
	if p, ok := s.find("fields"); ok {
		nested := func(node *yaml.Node) bool { return resolve(node).Kind != yaml.ScalarNode }
		if p.value.Kind != yaml.SequenceNode || slices.ContainsFunc(p.value.Content, nested) {
			s.Errorf("fields", "needs a list of names, such as `fields: [user, resource.id]`")
			return nil
		}
		for _, node := range p.value.Content {
			fields = append(fields, resolve(node).Value)
		}
	}
	if log.Kind == nil {
		return nil
	}
	rules, err := search.NewRules(log.Kind, fields)
	if err != nil {
		s.Errorf("fields", "can't be used: %v", err)
		return nil
	}
	fmt.Fprintf(s.r.digest, "search=%q\n", rules.Dir())
	return &rules
}
