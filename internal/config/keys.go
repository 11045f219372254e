package config

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// maxKeys keeps a checkpoint, with its witnesses, within what clients accept.
const maxKeys = 8

var (
	kmsARN    = regexp.MustCompile(`^arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[A-Za-z0-9-]+$`)
	secretARN = regexp.MustCompile(`^arn:[a-z-]+:secretsmanager:[a-z0-9-]+:\d{12}:secret:[A-Za-z0-9/_+=.@-]+$`)
)

func readKeys(s *Section, log *Log) {
	postQuantum := s.Bool("post_quantum", false)
	if day := s.Time("inception"); !day.IsZero() {
		log.Inception = day.Format(time.DateOnly)
	}
	if log.Imported = s.Bool("imported", false); log.Imported && s.Has("inception") {
		s.Errorf("inception", "has both `inception` and `imported: true`; an imported log is never created, so remove `inception`")
	}
	listed := s.list("keys", "key")
	if log.Kind == nil {
		return
	}
	traits := log.Kind.Traits()
	for _, ks := range listed {
		key := readKey(ks, traits.Algorithm)
		if key.Derived > 0 && slices.ContainsFunc(log.Keys, func(k Key) bool { return k.Derived == key.Derived && k.Algorithm == key.Algorithm }) {
			ks.Errorf("derived", "is listed twice; a new key needs a new number")
		}
		log.Keys = append(log.Keys, key)
	}

	count := func(match func(Key) bool) (n int) {
		for _, k := range log.Keys {
			if match(k) {
				n++
			}
		}
		return n
	}
	// need adds the first derived key of an algorithm that the list leaves out.
	need := func(algorithm checkpoint.Algorithm) {
		if count(func(k Key) bool { return k.Algorithm == algorithm }) == 0 {
			log.Keys = append(log.Keys, Key{Algorithm: algorithm, Derived: 1})
		} else if count(func(k Key) bool { return k.Algorithm == algorithm && !k.Retired }) == 0 {
			s.Errorf("keys", "retires its only %s key; add the next key, deploy, and then retire this one", algorithm)
		}
	}
	log.KeyImplied = len(listed) > 0 && count(func(k Key) bool { return k.Algorithm == traits.Algorithm }) == 0
	need(traits.Algorithm)
	followerSigns := slices.ContainsFunc(slices.Collect(maps.Values(log.Followers)), func(f Follower) bool { return f.Signs })
	if (log.Witnesses != nil || followerSigns) && traits.Algorithm != checkpoint.Ed25519 {
		need(checkpoint.Ed25519)
	}
	if postQuantum {
		need(checkpoint.MLDSA44)
	}

	if traits.FixedKey && count(func(k Key) bool { return k.Algorithm == traits.Algorithm }) > 1 {
		s.Errorf("keys", "lists more than one %s key, and a %s log can't rotate its key; start a new log for a new key", traits.Algorithm, log.KindName)
	}
	if count(func(k Key) bool { return !k.Retired }) > maxKeys {
		s.Errorf("keys", "signs with more than %d keys; retire some", maxKeys)
	}
	if !s.Has("inception") && !log.Imported && count(func(k Key) bool { return k.Derived == 0 }) > 0 {
		s.Errorf("keys", "has a key from elsewhere, so it needs `inception: YYYY-MM-DD`, the UTC date on which the log is or was created; that keeps a second stack from restarting it. A log that moves here needs `imported: true` instead")
	}
}

func readKey(s *Section, usual checkpoint.Algorithm) Key {
	defer s.close()
	choices := []string{string(usual), string(checkpoint.Ed25519), string(checkpoint.MLDSA44)}
	key := Key{
		Algorithm: checkpoint.Algorithm(s.OneOf("algorithm", string(usual), slices.Compact(choices)...)),
		Derived:   s.Int("derived", 0, 1, 1_000_000),
		File:      s.String("file"),
		Secret:    s.String("secret"),
		KMS:       s.String("kms"),
		Retired:   s.Bool("retired", false),
	}
	sources := slices.DeleteFunc([]string{"derived", "file", "secret", "kms"}, func(source string) bool { return !s.Has(source) })
	if len(sources) != 1 {
		s.Errorf("derived", "needs exactly one of derived, file, secret and kms, such as `derived: 1`")
		return key
	}
	// No value is quoted back: it may be a private key, pasted by mistake.
	switch {
	case key.File != "":
		key.File = s.r.resolvePath(key.File)
		s.unique("file", key.File)
	case key.Secret != "":
		if !secretARN.MatchString(key.Secret) {
			s.Errorf("secret", "needs the secret's full ARN: arn:aws:secretsmanager:REGION:ACCOUNT:secret:NAME")
		}
		s.unique("secret", key.Secret)
	case key.KMS != "":
		if !kmsARN.MatchString(key.KMS) {
			s.Errorf("kms", "needs the key's ARN, not an alias, which could be moved: arn:aws:kms:REGION:ACCOUNT:key/ID")
		}
		if key.Algorithm == checkpoint.MLDSA44 {
			s.Errorf("kms", "can't be an %s key in KMS; use derived, file or secret", key.Algorithm)
		}
		s.unique("kms", key.KMS)
	}
	return key
}
