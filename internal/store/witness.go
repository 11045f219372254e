package store

// WitnessBorn is the slot of a witness's born record for a log. In place of a
// log's name it goes by the origin's SHA-256 in hex, as the keys below do.
const WitnessBorn Slot = "witness"

// These start the keys of a witness's state, and of the records of its own seeds.
const (
	WitnessPrefix      = PublicPrefix + "witness/"
	WitnessSeedsPrefix = "private/witness/seeds/"
)

// WitnessKey returns the key of the latest checkpoint that the witness cosigned for a log.
func WitnessKey(originHash string) string { return WitnessPrefix + originHash + "/checkpoint" }

// EvidenceKey returns the key of a file of evidence against a log.
func EvidenceKey(originHash, name string) string {
	return "private/witness/" + originHash + "/" + name
}
