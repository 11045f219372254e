package config

import (
	"crypto/sha256"
	"path/filepath"
)

// A fileUse is one file, as one key names it.
type fileUse struct {
	path string
	// kind is that of the section which has the key, if it is a kind's.
	kind, key string
}

// A parsedFile is what came of a [fileUse].
type parsedFile struct {
	sum [sha256.Size]byte
	// value is nil if the file can't be read.
	value any
}

// File returns what parse makes of the text file that a key names, relative to the
// config file. It returns zero if the key is absent or the file can't be read.
//
// parse gets the file's name, and its content as UTF-8 with no BOM and with LF line
// ends, and reports mistakes to s. It runs only for the first log that names a file
// under this key, and the others share its result. So that must depend on no other
// setting, and be safe for concurrent use.
func File[T any](s *Section, key string, parse func(name string, text []byte) T) T {
	var file parsedFile
	if name := s.String(key); name != "" {
		use := fileUse{s.r.resolvePath(name), s.kind, key}
		if _, done := s.r.parsed[use]; !done {
			if text, err := ReadText(use.path, maxFileBytes); err != nil {
				s.Errorf(key, "can't read its %s file: %v; the path is relative to the config file", key, err)
			} else {
				file = parsedFile{sha256.Sum256(text), parse(name, text)}
			}
			s.r.parsed[use] = file
		}
		file, s.r.files[name] = s.r.parsed[use], true
		s.r.digest.Write(file.sum[:])
	}
	value, _ := file.value.(T)
	return value
}

func (r *reader) resolvePath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(r.path), name)
}
