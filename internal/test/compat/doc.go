// Package compat holds Kiln to two promises: what one release stored, every
// later one opens, and a request that one release answered, every later one
// answers alike. It has only tests.
//
// Each folder of testdata was written by the code of an earlier day, and it
// never changes. If a test fails here, repair the code. When a stored format or
// the API gains something, add a folder beside the others:
//
//	go test ./internal/test/compat -run TestGenerate -generate v4
//	go test -tags e2e ./internal/test/compat -run TestGenerateClusterRecord -generate v4
//	go test -tags e2e ./internal/test/e2e/replicas -run TestGenerate -generate v4
//
// Until a version is released, -run TestGenerateParts/NAME adds retention/, copied/
// or homes/ to it, and leaves its other files alone.
//
// A folder holds:
//
//	logs.yaml              the logs, with roots.pem and a witness's logs.list beside it
//	local/                 a data folder, whose seed is public and fit only for tests
//	aws.json               the items of the three tables, and the bucket's objects
//	local-promises.json    what those two had told their writers and readers
//	aws-promises.json
//	exchanges.json         requests to new logs, and their answers
//	moves.yaml             two more logs of both stores: one sealed, and one half imported
//	clients/               the files that commands keep, which cmd/kiln's tests open
//	trails.yaml            a private trail of both stores, with an erasure and an expiry
//	local-trail.json       its entries, and the URLs of its shared tickets
//	aws-trail.json
//	retention/             a data folder with a trail on hold, and one whose retention was shortened
//	copied/                a data folder with a trail of OIDC senders, and an unfinished copy of it
//	homes/                 local/'s home record as a copy, and with a stale witness
//	stale-cluster/         the record of a cluster with a stale witness
//	cluster/               PostgreSQL's tables, a bucket and a test seed, which e2e/replicas opens
//
// v1 has a bytes log with dedup, one without, and a ct log. v2 adds moves.yaml
// and clients/, and events, rekor and private logs, search indexes and a witness.
// v3 adds trails and their copies, the cluster, shippers' entries, shared tickets,
// indexes of version 2, and the records of a folder's home and of seeds.
//
// A cluster stores a witness and a trail as the same objects and slots as a data
// folder does, so cluster/ has neither.
package compat
