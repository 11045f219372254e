//go:build e2e

package explorer_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/pattern"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/oddcert"
)

// A generator makes entries that are sound, or nearly so.
type generator struct{ *rand.Rand }

var generatedFields = []string{"a", "b", "a.b", "a.", ".a", "é", "__proto__", "😀", "\uff5e", "body.writer", "identity.a"}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// rarely returns what is usual, or now and then something odd.
func rarely[T any](g generator, usual T, odd ...T) T {
	if g.IntN(12) > 0 {
		return usual
	}
	return oneOf(g, odd...)
}

func some[T any](g generator, most int, one func() T) (all []T) {
	for range g.IntN(most + 1) {
		all = append(all, one())
	}
	return all
}

// damage changes, adds or drops a byte of one input in four.
func (g generator) damage(data []byte) []byte {
	if len(data) == 0 || g.IntN(4) > 0 {
		return data
	}
	at := g.IntN(len(data))
	with := oneOf(g, nil, []byte{byte(g.IntN(256))}, []byte{data[at] ^ 1<<g.IntN(8)}, []byte{oneOf(g, []byte("\"\\,:[]{}\n\r\x00 .")...), data[at]})
	return slices.Concat(data[:at], with, data[at+1:])
}

func (g generator) json(depth int) string {
	space := func() string { return rarely(g, "", " ", "\t", "\r\n", "  ", "\n") }
	switch n := g.IntN(3 + depth); {
	case n > 4:
		member := func() string {
			key := oneOf(g, "a", "a", "b", "a.b", "", "é", `\u0061`, `\u00e9`, "__proto__", `\ud83d\ude00`, "\uff5e", "A", "name", "sha256", "writer", "identity", "body")
			key = rarely(g, key, `\ud800`, "\xff", "a=b", `a\n`, "a.\u0085", strings.Repeat("k", 98), strings.Repeat("é", 49), strings.Repeat("😀", 60))
			return space() + `"` + key + `"` + space() + ":" + space() + g.json(depth-2) + space()
		}
		return "{" + strings.Join(some(g, 4, member), ",") + "}"
	case n > 2:
		return "[" + strings.Join(some(g, 3, func() string { return space() + g.json(depth-1) }), ",") + "]"
	case n == 0:
		return rarely(g, oneOf(g, "1", "1.0", "-0", "1E+2", "1e999", "9007199254740993", "true", "false", "null"), "01", "1.", "+1", "NaN", "\u00a01")
	}
	piece := func() string {
		usual := oneOf(g, "x", "SHA256:Ab", "*", "1", "é", "😀", " ", "=", ":", "{", "]", ",", `\"`, `\\`, `\/`, `\n`, `\u0000`, `\uD83D\uDE00`, "\u2028", "\ufeff", "\ufffd", "\x7f")
		return rarely(g, usual, "x", "x", "x", "x", `\ud800`, `\udc00`, `\x41`, "\t", "\xed\xa0\x80", "\xc0\xaf")
	}
	return `"` + strings.Join(some(g, 3, piece), "") + `"`
}

// body returns JSON, or checksum lines.
func (g generator) body() []byte {
	if g.IntN(4) > 0 {
		return g.damage([]byte(rarely(g, "", "\ufeff", " ", "\v", "kiln-placeholder/v1 ") + g.json(10) + rarely(g, "", "\n", "\ufeff", "{}")))
	}
	return g.damage([]byte(rarely(g, "", "\ufeff") + g.checksumLine() + strings.Join(some(g, 1, g.checksumLine), "")))
}

func (g generator) checksumLine() string {
	name := strings.Join(some(g, 4, func() string {
		return oneOf(g, "a", " ", `\`, `\\`, `\n`, `\r`, "n", "\r", "é", "\xff", "\x85", "\u2028", "/", "./", "*", ") = ")
	}), "")
	sum := fmt.Sprintf(oneOf(g, "%064x", "%064x", "%064X"), g.Uint64())
	line := oneOf(g, sum+"  "+name, sum+oneOf(g, " *", " ", "\t", "")+name, oneOf(g, "SHA256 (", "SHA256(", "SHA2-256(")+name+oneOf(g, ") = ", ")=\t", ")=")+sum+rarely(g, "", " "))
	return rarely(g, "", " \t", "\u00a0") + oneOf(g, "", `\`) + line + oneOf(g, "\n", "\n", "\r\n", rarely(g, "", "\n\n", "\r\r\n"))
}

// typed returns a term as a person might ask for it: one of an entry's, a pattern, or one that it lacks.
func (g generator) typed(fields []string, terms []kind.Term) string {
	term := kind.Term{Field: oneOf(g, fields...), Value: oneOf(g, "x", "1", "a.example.com", "192.0.2.7", strings.Repeat("0", 64))}
	if len(terms) > 0 && g.IntN(2) == 0 {
		term = oneOf(g, terms...)
	}
	letters := []rune(term.Value)
	from := g.IntN(len(letters) + 1)
	to := from + g.IntN(len(letters)-from+1)
	head, middle, tail := string(letters[:from]), string(letters[from:to]), string(letters[to:])
	value := oneOf(g, pattern.Pattern{head + middle + tail}, pattern.Pattern{head + middle + tail}, pattern.Pattern{head, tail},
		pattern.Pattern{"", middle, ""}, pattern.Pattern{head + middle, middle + tail}, pattern.Pattern{"a" + tail})
	return term.Field + "=" + value.String()
}

func (g generator) event() []byte {
	at := rarely(g, "2027-01-15T09:30:00.123Z", "2027-02-30T09:30:00.123Z", "2027-01-15T24:00:00.000Z", "0000-01-01T00:00:00.000Z", "2027-01-15T09:30:00Z", "2027-01-15T09:30:00.123+00:00")
	value := func(limit int) string {
		return rarely(g, oneOf(g, "ci", "é😀", "a=b"), "", "a b", "\u0085", "\u2028", "\xff", "\ufeff", strings.Repeat("x", limit), strings.Repeat("x", limit-1)+"é")
	}
	writer, identity := "writer "+value(128)+"\n", "identity "+value(255)+" "+value(1024)+"\n"
	sender := rarely(g, oneOf(g, "", writer, writer+identity), identity, identity+writer, writer+writer)
	return append(g.damage([]byte("kiln-event/v1\ntime "+at+"\n"+sender+"\n")), g.body()...)
}

// element is [oddcert.Element], now and then with a length or an end that DER forbids.
func (g generator) element(tag tags.Tag, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	if g.IntN(6) > 0 {
		return oddcert.Element(tag, body)
	}
	long := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	return rarely(g, slices.Concat([]byte{byte(tag), 0x84}, long, body),
		slices.Concat([]byte{byte(tag), 0x85, 0}, long, body), slices.Concat([]byte{byte(tag), 0x80}, body, []byte{0, 0}),
		oddcert.Element(tag, body, []byte{5}), oddcert.Element(tag, body, []byte{5, 0}), oddcert.Element(tag^0x20, body), slices.Concat([]byte{0x1f, 0x84}, long, body))
}

func (g generator) hostName() []byte {
	labels := some(g, 4, func() string {
		odd := oneOf(g, "", "É", "\xc9", "\x00", "a\n", "bÜcher", "İΣ", "例え😀", "xn--ü", "ｅＸ\u3002a", "so\u00adft", "\ufeff", "\u2003", "a, b", "a:1", "https://a@", "[", "]", string(rune(g.IntN(0x600))))
		return oneOf(g, "a", "WWW", "Example", "com", "*", odd, odd)
	})
	if g.IntN(6) == 0 {
		groups := some(g, 9, func() string { return rarely(g, oneOf(g, "0", "1", "dB8", "ffff", ""), "192.0.2.7", "00001", "1%a") })
		labels = []string{oneOf(g, strings.Join(groups, ":"), "192.0.2.7", "192.0..2.7:443", "192.0.2.07", "[::ffff:192.0.2.7]")}
	}
	return []byte(rarely(g, strings.Join(labels, "."), strings.Repeat("a.", 127)+"b", strings.Repeat("a.", 128)) + rarely(g, "", ".", ".."))
}

func (g generator) address() (address []byte) {
	for range rarely(g, oneOf(g, 2, 8, 8), 0, 3) {
		address = binary.BigEndian.AppendUint16(address, oneOf[uint16](g, 0, 0, 0, 1, 0xabc, 0xffff))
	}
	return rarely(g, address, append(make([]byte, 10), 0xff, 0xff, 192, 0, 2, 1), make([]byte, 16))
}

// tbs gives a certificate odd names and extensions.
func (g generator) tbs(t oddcert.TBS) oddcert.TBS {
	attribute := func() []byte {
		tag, name := rarely(g, oneOf[tags.Tag](g, 12, 19, 20, 28, 30), 0x2c, 4), g.hostName()
		if tag == 28 || tag == 30 {
			name = bytes.ReplaceAll(name, []byte("a"), []byte("\x00a"))
		}
		return g.element(tags.SEQUENCE, oddcert.OID(oneOf(g, "2.5.4.3", "2.5.4.3", "2.5.4.10")), g.element(tag, name))
	}
	altName := func() []byte {
		if g.IntN(5) == 0 {
			return g.element(0x87, g.address())
		}
		return g.element(rarely[tags.Tag](g, 0x82, 0x81, 0x86, 0x87, 0xa2, 0xa4), g.hostName())
	}
	extension := func() []byte {
		return g.element(tags.SEQUENCE, oddcert.OID(oneOf(g, "2.5.29.17", "2.5.29.17", "2.5.29.18")), rarely(g, nil, []byte{1, 1, 0xff}, []byte{1, 0}, []byte{2, 1, 0}),
			g.element(tags.OCTET_STRING, g.element(tags.SEQUENCE, some(g, 3, altName)...)))
	}
	t.Subject = g.element(tags.SEQUENCE, some(g, 2, func() []byte { return g.element(tags.SET, some(g, 2, attribute)...) })...)
	t.Extensions = some(g, 3, extension)
	t.Version, t.Validity = rarely(g, t.Version, nil), rarely(g, t.Validity, t.Validity, nil, []byte{0x31, 0})
	t.UniqueIDs = rarely(g, nil, []byte{0x81, 1, 0}, []byte{0x81, 0x80}, []byte{0xa3, 0}, []byte{0xa3, 3, 0x30, 0, 9})
	t.Trailer = rarely(g, nil, []byte{9}, oddcert.Element(0xa3, oddcert.Sequence(extension())))
	return t
}

// certificate returns a leaf with a certificate or a precertificate.
func (g generator) certificate(ordinary oddcert.TBS) oddcert.Leaf {
	t := g.tbs(ordinary)
	tbs := rarely(g, t.Bytes(), oddcert.Sequence(t.Serial, t.Algorithm, t.Issuer, t.Validity, t.Subject, t.Key, t.UniqueIDs), append(t.Bytes(), 0))
	if g.IntN(2) == 0 {
		return oddcert.Leaf{Certs: [][]byte{t.Signed([]byte("precertificate"))}, TBS: g.damage(tbs)}
	}
	return oddcert.Leaf{Certs: [][]byte{g.damage(g.element(tags.SEQUENCE, tbs, t.Algorithm, oddcert.Bits(nil)))}}
}

// claim returns a subject alternative name of a signer's.
func (g generator) claim() []byte {
	text := []byte(rarely(g, oneOf(g, "ann@example.com", "https://example.com/É"), "", "\xe9\x80", "\ufeffa", "a\n"))
	switch g.IntN(4) {
	case 0:
		return oddcert.Element(0x87, g.address())
	case 1:
		return oddcert.Element(0xa0, oddcert.OID(rarely(g, "1.3.6.1.4.1.57264.1.7", "1.2.3")), oddcert.Element(0xa0, g.element(tags.UTF8String, text)), rarely(g, nil, []byte{5, 0}, []byte{5}))
	}
	return rarely(g, oddcert.Element(oneOf[tags.Tag](g, 0x81, 0x82, 0x86, 0x88), text), g.element(0x81, text), []byte{0x81, 0x81, 1, 'a'})
}

// signing returns a Rekor entry, whose signatures are made up.
func (g generator) signing(ordinary oddcert.TBS) []byte {
	encoded := func(data []byte) string {
		text := base64.StdEncoding.EncodeToString(data)
		return rarely(g, `"`+text+`"`, `"`+text+`"`, `"`+text+`"`, `"`+text+`"`, `""`, "null", `"`+strings.TrimRight(text, "=")+`"`, `"`+text+`\n"`)
	}
	signature := func() string {
		t := rarely(g, ordinary, g.tbs(ordinary)).With(some(g, 2, func() []byte { return oddcert.Extension("2.5.29.17", oddcert.Sequence(some(g, 4, g.claim)...)) })...)
		key, certificate := `,"publicKey":{"rawBytes":`+encoded(t.Key)+"}", `,"x509Certificate":{"rawBytes":`+encoded(g.damage(t.Signed(nil)))+"}"
		details := rarely(g, "PKIX_ED25519_PH", "", "é", `\u00e9`, "<", `\u003c`, `\n`, `\u000a`, `\b`, "\x7f", "\u2028", `\u2028`, `\ufffd`, "\ufffd", `\ud800`, `\"`)
		return fmt.Sprintf(`{"content":%s,"verifier":{"keyDetails":"%s"%s}}`, encoded([]byte("signed")), details, rarely(g, oneOf(g, key, certificate, certificate), "", key+certificate, `,"publicKey":null`))
	}
	bits := rarely(g, oneOf(g, 256, 256, 384, 512), 224)
	digest := fmt.Sprintf(`{"algorithm":"SHA2_%d","digest":%s}`, bits, encoded(bytes.Repeat([]byte{byte(g.IntN(256))}, rarely(g, bits/8, 32, 31))))
	name, spec := "hashedrekord", `"hashedRekordV002":{"data":`+digest+`,"signature":`+signature()+"}"
	if g.IntN(3) == 0 {
		name, spec = rarely(g, "dsse", name), `"dsseV002":{"payloadHash":`+digest+`,"signatures":[`+strings.Join(some(g, 3, signature), ",")+"]}"
	}
	leaf := fmt.Appendf(nil, `{"apiVersion":"0.0.2","kind":%q,"spec":{%s}}`, name, spec)
	return rarely(g, leaf, g.damage(leaf), g.damage(leaf), append([]byte("\ufeff"), leaf...), append(slices.Clone(leaf), '\n'))
}
