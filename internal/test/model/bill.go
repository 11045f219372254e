package model

import (
	"bytes"
	"maps"
	"sync"
	"time"
)

// Prices in dollars, for us-east-1.
const (
	gigabyte = 1 << 30

	writeUnitPrice = 0.625 / 1e6
	readUnitPrice  = 0.125 / 1e6
	// Warming a table is paid for once, by the unit that it adds.
	warmWritePrice, warmReadPrice = 0.00065, 0.00013
	// Storage, point-in-time backups, tags and the secret are by the month.
	backupBytePrice = 0.20 / gigabyte
	tagPrice        = 0.0065 / 10_000
	tableBytePrice  = 0.25 / gigabyte
	bucketBytePrice = 0.023 / gigabyte
	secretPrice     = 0.40
	// gigabyteSecondPrice is Lambda's, on arm64.
	gigabyteSecondPrice = 0.0000133334

	// tagLife is the longest that the bucket keeps a replaced checkpoint, with its tag.
	tagLife = 48 * time.Hour
	// gatewayStep is how much of a request API Gateway counts as one.
	gatewayStep = 512 << 10
	// logEventOverhead is what CloudWatch adds to the size of each line.
	logEventOverhead = 26
)

// A charge is one line of the bill, and the price of one unit of it.
type charge struct {
	name  string
	price float64
}

var (
	gatewayRequests  = charge{"API Gateway", 1 / 1e6}
	lambdaRequests   = charge{"Lambda requests", 0.20 / 1e6}
	addEntrySeconds  = charge{"add-entry time", gigabyteSecondPrice}
	sequencerSeconds = charge{"Sequencer time", gigabyteSecondPrice}
	bucketWrites     = charge{"S3 PUT and LIST", 5 / 1e6}
	bucketReads      = charge{"S3 GET", 0.40 / 1e6}
	bucketTags       = charge{"S3 tags", tagPrice * float64(tagLife) / float64(month)}
	timerRequests    = charge{"SQS requests", 0.40 / 1e6}
	logBytes         = charge{"Log lines", 0.50 / gigabyte}
)

func tableWrites(table string) charge { return charge{"Writes, " + table + " table", writeUnitPrice} }
func tableReads(table string) charge  { return charge{"Reads, " + table + " table", readUnitPrice} }

// A bill holds the units that were used of each charge.
type bill map[charge]float64

func (b bill) dollars() (sum float64) {
	for c, units := range b {
		sum += c.price * units
	}
	return sum
}

// dollars is the price of warming the queue's writes, and both sides of the records.
func (w warmth) dollars() float64 {
	return 2*max(w.writes-newTableWrites, 0)*warmWritePrice + max(w.reads-newTableReads, 0)*warmReadPrice
}

// A meter keeps a bill. It is safe for concurrent use.
type meter struct {
	mu   sync.Mutex
	bill bill
}

func (m *meter) add(c charge, units float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bill == nil {
		m.bill = bill{}
	}
	m.bill[c] += units
}

// take returns the bill so far, and starts a new one.
func (m *meter) take() bill {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer clear(m.bill)
	return maps.Clone(m.bill)
}

// Write bills lines of a function's log.
func (m *meter) Write(lines []byte) (int, error) {
	m.add(logBytes, float64(len(lines)+logEventOverhead*bytes.Count(lines, []byte("\n"))))
	return len(lines), nil
}

// steps is how many units of a size are billed for n bytes, which is at least one.
func steps(n, size int) float64 { return float64(max((n+size-1)/size, 1)) }
