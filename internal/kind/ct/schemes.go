package ct

import (
	"crypto"
	"crypto/elliptic"
	_ "crypto/md5" // These register the hashes of the schemes.
	_ "crypto/sha1"
	_ "crypto/sha3"
	_ "crypto/sha512"
	"math/big"

	"filippo.io/mldsa"
	tags "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/kiln-log/kiln/internal/format/der"
)

// A family is a type of key, and the signatures that it makes.
type family string

const (
	familyRSA     family = "RSA"
	familyDSA     family = "DSA"
	familyECDSA   family = "ECDSA"
	familyEd25519 family = "Ed25519"
	familyMLDSA   family = "ML-DSA"
)

// A scheme is a signature algorithm. It has no hash if it signs whole messages,
// or if its parameters name one.
type scheme struct {
	family family
	hash   crypto.Hash
}

func pkcs1(n int) der.OID    { return der.NewOID(1, 2, 840, 113549, 1, 1, n) }
func x962(n ...int) der.OID  { return der.NewOID(append([]int{1, 2, 840, 10045}, n...)...) }
func nistHash(n int) der.OID { return der.NewOID(2, 16, 840, 1, 101, 3, 4, 2, n) }
func nistSign(n int) der.OID { return der.NewOID(2, 16, 840, 1, 101, 3, 4, 3, n) }

var (
	oidMGF1    = pkcs1(8)
	oidPSS     = pkcs1(10)
	oidEd25519 = der.NewOID(1, 3, 101, 112)
	oidP192    = x962(3, 1, 1)
)

// schemes holds every signature algorithm that Go's libraries can check. Weak ones
// count: a log shows what CAs sign, and doesn't say that it is to be trusted.
var schemes = map[der.OID]scheme{
	pkcs1(4):                       {familyRSA, crypto.MD5},
	pkcs1(5):                       {familyRSA, crypto.SHA1},
	der.NewOID(1, 3, 14, 3, 2, 29): {familyRSA, crypto.SHA1},
	pkcs1(14):                      {familyRSA, crypto.SHA224},
	pkcs1(11):                      {familyRSA, crypto.SHA256},
	pkcs1(12):                      {familyRSA, crypto.SHA384},
	pkcs1(13):                      {familyRSA, crypto.SHA512},
	pkcs1(15):                      {familyRSA, crypto.SHA512_224},
	pkcs1(16):                      {familyRSA, crypto.SHA512_256},
	nistSign(13):                   {familyRSA, crypto.SHA3_224},
	nistSign(14):                   {familyRSA, crypto.SHA3_256},
	nistSign(15):                   {familyRSA, crypto.SHA3_384},
	nistSign(16):                   {familyRSA, crypto.SHA3_512},
	oidPSS:                         {family: familyRSA},

	der.NewOID(1, 2, 840, 10040, 4, 3): {familyDSA, crypto.SHA1},
	nistSign(1):                        {familyDSA, crypto.SHA224},
	nistSign(2):                        {familyDSA, crypto.SHA256},
	nistSign(3):                        {familyDSA, crypto.SHA384},
	nistSign(4):                        {familyDSA, crypto.SHA512},
	nistSign(5):                        {familyDSA, crypto.SHA3_224},
	nistSign(6):                        {familyDSA, crypto.SHA3_256},
	nistSign(7):                        {familyDSA, crypto.SHA3_384},
	nistSign(8):                        {familyDSA, crypto.SHA3_512},

	x962(4, 1):    {familyECDSA, crypto.SHA1},
	x962(4, 3, 1): {familyECDSA, crypto.SHA224},
	x962(4, 3, 2): {familyECDSA, crypto.SHA256},
	x962(4, 3, 3): {familyECDSA, crypto.SHA384},
	x962(4, 3, 4): {familyECDSA, crypto.SHA512},
	nistSign(9):   {familyECDSA, crypto.SHA3_224},
	nistSign(10):  {familyECDSA, crypto.SHA3_256},
	nistSign(11):  {familyECDSA, crypto.SHA3_384},
	nistSign(12):  {familyECDSA, crypto.SHA3_512},

	oidEd25519:   {family: familyEd25519},
	nistSign(17): {family: familyMLDSA},
	nistSign(18): {family: familyMLDSA},
	nistSign(19): {family: familyMLDSA},
}

// keyFamilies is by the algorithm of a SubjectPublicKeyInfo.
var keyFamilies = map[der.OID]family{
	pkcs1(1): familyRSA, pkcs1(7): familyRSA, oidPSS: familyRSA,
	der.NewOID(1, 2, 840, 10040, 4, 1): familyDSA,
	x962(2, 1):                         familyECDSA,
	oidEd25519:                         familyEd25519,
	nistSign(17):                       familyMLDSA, nistSign(18): familyMLDSA, nistSign(19): familyMLDSA,
}

// hashes are those that the parameters of RSASSA-PSS may name.
var hashes = map[der.OID]crypto.Hash{
	der.NewOID(1, 3, 14, 3, 2, 26): crypto.SHA1,

	nistHash(1): crypto.SHA256, nistHash(2): crypto.SHA384, nistHash(3): crypto.SHA512, nistHash(4): crypto.SHA224,
	nistHash(5): crypto.SHA512_224, nistHash(6): crypto.SHA512_256,
	nistHash(7): crypto.SHA3_224, nistHash(8): crypto.SHA3_256, nistHash(9): crypto.SHA3_384, nistHash(10): crypto.SHA3_512,
}

var curves = map[der.OID]func() elliptic.Curve{
	der.NewOID(1, 3, 132, 0, 33): elliptic.P224,
	x962(3, 1, 7):                elliptic.P256,
	der.NewOID(1, 3, 132, 0, 34): elliptic.P384,
	der.NewOID(1, 3, 132, 0, 35): elliptic.P521,
}

// p192 is the one curve of old roots that Go lacks (SEC 2, section 2.2.2).
var p192 = &elliptic.CurveParams{
	Name: "P-192", BitSize: 192,
	P:  fromHex("fffffffffffffffffffffffffffffffeffffffffffffffff"),
	N:  fromHex("ffffffffffffffffffffffff99def836146bc9b1b4d22831"),
	B:  fromHex("64210519e59c80e70fa7e9ab72243049feb8deecc146b9b1"),
	Gx: fromHex("188da80eb03090f67cbf20eb43a18800f4ff0afd82ff1012"),
	Gy: fromHex("07192b95ffc8da78631011ed6b24cdd573f977a11e794811"),
}

func fromHex(digits string) *big.Int {
	n, _ := new(big.Int).SetString(digits, 16)
	return n
}

var mldsaParameters = map[der.OID]func() *mldsa.Parameters{
	nistSign(17): mldsa.MLDSA44, nistSign(18): mldsa.MLDSA65, nistSign(19): mldsa.MLDSA87,
}

// An algorithm is an AlgorithmIdentifier. It is zero if that can't be read.
type algorithm struct {
	id         der.OID
	parameters der.Reader
}

func readAlgorithm(r der.Reader) algorithm {
	var id der.Element
	if !r.Enter(tags.SEQUENCE) || !r.Read(tags.OBJECT_IDENTIFIER, &id) {
		return algorithm{}
	}
	return algorithm{der.OID(id.Body), r}
}
