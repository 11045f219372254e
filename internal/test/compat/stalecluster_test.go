//go:build e2e && unix

package compat

import (
	"path/filepath"
	"testing"

	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// Writing this record takes a real PostgreSQL and a real S3 server, which reading it doesn't.
func TestGenerateClusterRecord(t *testing.T) {
	dir := newFolder(t, "stale-cluster")
	postgres, s3 := clustertest.StartPostgres(t), clustertest.StartS3(t, false)
	s3.Setenv(t)
	at := cluster.Location{Database: clustertest.URL(postgres.NewDatabase(), postgres.Address()), Bucket: "s3://" + s3.NewBucket(), Seed: filepath.Join(t.TempDir(), "seed")}
	must.OK(t, cluster.Init(t.Context(), at, logtest.Quiet(), func(*cluster.Cluster) error { return nil }))
	c, err := cluster.Open(t.Context(), at, logtest.Quiet())
	must.OK(t, err)
	defer c.Close()
	if must.OK(t, c.Adopt(t.Context(), false)); c.LogsHalt() != "" || c.WitnessHalt() == "" {
		t.Fatal("the witness alone should be halted")
	}
	record, _, err := c.Bucket.Get(t.Context(), "private/cluster.json")
	must.OK(t, err)
	must.Write(t, filepath.Join(dir, "cluster.json"), record)
}
