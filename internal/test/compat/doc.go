// Package compat holds Kiln to two promises: what one release stored, every
// later one opens, and a request that one release answered, every later one
// answers alike. It has only tests.
//
// Each folder of testdata was written by the code of an earlier day, and it
// never changes. If a test fails here, repair the code. When a stored format or
// the API gains something, add a folder beside the others:
//
//	go test ./internal/test/compat -run TestGenerate -generate v3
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
//
// v1 has a bytes log with dedup, one without, and a ct log. v2 adds the last two
// parts, and events, rekor and private logs, search indexes and a witness.
package compat
