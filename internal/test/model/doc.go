// Package model estimates how fast Kiln is on AWS, and what it costs there.
// Nothing in it touches AWS, so its figures are modelled, not measured.
//
//	go test -count=1 -timeout 0 -v -run '^TestReport$' ./internal/test/model -model .
//
// -model picks sections by a regular expression, and -plot FILE draws wait
// against load as SVG.
//
// # What is real
//
// The frontend, the waker, the manager, the sequencer, the indexer, the keeper, the timer,
// the AWS store and the SDK are the product's own, wired as in functions/, with the
// memory sizes and timeouts of template.yaml. Each instance of a function serves one
// invocation at a time, and has clients and caches of its own. Every 200 of a flow
// is checked against the checkpoint that is published at that moment, and afterwards
// against the tiles.
//
// # What stands in
//
// DynamoDB and S3 are maps behind the SDK's HTTP client. They keep AWS's limits
// on pages, batches and partitions, and bill by its rounding rules,
// misses and failed conditions included. A throttled call is free. These numbers
// are assumptions:
//
//	DynamoDB     8 ms a call
//	S3           60 ms a call; one in ten takes from 60 to 200 ms
//	Lambda       50 ms to wake; 150 ms to start; an instance is kept for 10 minutes
//	API Gateway  10 ms a request
//	SQS          8 ms a call; a message wakes its function as soon as it is due
//	a witness    200 ms a call
//	network      75 MB/s each way, for each instance
//
// # Partitions
//
// A table has a partition for each 1,000 warm write units or 3,000 read units, and
// four when it is new. Each partition key lands in one at random, and stays there.
// The table as a whole takes no more than its warm units of either sort.
// A log's rate is set by the partition with the most of its shards, so the model
// works out exactly how many that has in 19 placements of 20, at most, and gives the
// first log such a placement. Other logs' shards, and all records, are placed by a
// hash. A log's keys in the state table all share one partition.
//
// # Time and CPU
//
// A few cores can't play thousands of instances, so the model runs on the virtual
// time of testing/synctest, where computing is free. To put that back, it first
// measures the real CPU time of the sequencer and the SDK in four drills, less
// the stand-ins' own, and fits a cost for each call, item and byte. It measures
// the decoding of an event too, and indexing. Both functions are then charged those costs, as
// they make their calls, on their share of one vCPU. The charge is multiplied by
// -slowdown, which is 2 unless set: a guess at TLS, which no drill pays for, and
// at a slower core. The ceilings depend on that guess, and on the machine.
//
// Arrivals, entries and delays are seeded. The order of goroutines, the product's
// own random choices and the measured CPU are not, so figures vary a little.
//
// # What is left out
//
// DynamoDB splits a hot partition in time, and so may carry more than this. No
// read is stale, and no call fails but by throttling. Connections cost nothing to
// open, and no listing is slowed by delete markers. Lambda grows at any pace. Its quota
// and API Gateway's throttle apply only where a test sets them. The bills leave out
// readers, data transfer, alarms, metrics and free tiers.
package model
