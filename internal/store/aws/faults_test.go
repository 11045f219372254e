package aws_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kiln-log/kiln/internal/store"
	awsstore "github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// once makes the next call go wrong.
func once(b *awstest.Backend, fault awstest.Fault) {
	b.Reset()
	b.SetFault(func(awstest.Call) (f awstest.Fault) {
		f, fault = fault, awstest.NoFault
		return f
	})
}

func TestASwapThatTookEffectSucceedsWhenRetried(t *testing.T) {
	b := awstest.Start(t)
	old := ""
	for i, fault := range []awstest.Fault{awstest.DropReply, awstest.LateError, awstest.DropReply} {
		version := fmt.Sprint("v", i)
		once(b, fault)
		must.OK(t, b.Store.State.Swap(t.Context(), "demo", store.Head, old, version, []byte(version)))
		if n := len(b.Calls()); n != 2 {
			t.Errorf("%s: %d calls, want the write and its retry", fault, n)
		}
		old = version
	}
	// A retry that comes after someone else's write must not undo it.
	if err := b.Store.State.Swap(t.Context(), "demo", store.Head, "v0", "v1", []byte("v1")); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a late retry gave %v", err)
	}
}

func TestARaceInS3IsRetriedAndIsNeverAConflict(t *testing.T) {
	b := awstest.Start(t)
	once(b, awstest.Race)
	_, err := b.Store.Objects.Put(t.Context(), "public/a", store.Object{Data: []byte("a")}, "")
	must.OK(t, err)

	b.SetFault(func(awstest.Call) awstest.Fault { return awstest.Race })
	if _, err := b.Store.Objects.Put(t.Context(), "public/b", store.Object{}, ""); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("endless 409s gave %v", err)
	}
}

func TestAMissingBucketIsNeitherAMissNorAConflict(t *testing.T) {
	objects := awsstore.New(awstest.Start(t).Config(awstest.Operator), awsstore.Names{Bucket: "gone"}).Objects
	if _, _, err := objects.Get(t.Context(), "a"); err == nil || errors.Is(err, store.ErrNotFound) {
		t.Errorf("Get gave %v", err)
	}
	if _, err := objects.Put(t.Context(), "a", store.Object{}, `"etag"`); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("Put gave %v", err)
	}
}

func TestADamagedGzipStreamIsOtherBytes(t *testing.T) {
	b := awstest.Start(t)
	data := bytes.Repeat([]byte("tile"), 100)
	_, err := b.Store.Objects.Put(t.Context(), "good", store.Object{Data: data, Gzip: true}, "")
	must.OK(t, err)
	client := s3.NewFromConfig(b.Config(awstest.Operator))
	out, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &b.Names.Bucket, Key: new("good")})
	must.OK(t, err)
	var stream bytes.Buffer
	_, err = stream.ReadFrom(out.Body)
	must.OK(t, errors.Join(err, out.Body.Close()))
	if *out.ContentEncoding != "gzip" || stream.Len() >= len(data) {
		t.Fatalf("stored %d bytes as %s", stream.Len(), *out.ContentEncoding)
	}

	flipped := bytes.Clone(stream.Bytes())
	flipped[len(flipped)-5] ^= 1 // in the checksum, after all the data
	for key, body := range map[string][]byte{"flipped": flipped, "cut": stream.Bytes()[:stream.Len()-1], "plain": data} {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &b.Names.Bucket, Key: &key, Body: bytes.NewReader(body), ContentEncoding: new("gzip")})
		must.OK(t, err)
		if got, _, err := b.Store.Objects.Get(t.Context(), key); err != nil || bytes.Equal(got, data) {
			t.Errorf("%s: got %.20q, %v", key, got, err)
		}
	}
}

func TestBatchesFinishThroughFaults(t *testing.T) {
	b := awstest.Start(t)
	random := rand.New(rand.NewPCG(1, 2))
	faults := []awstest.Fault{awstest.Unprocessed, awstest.Unprocessed, awstest.Throttle, awstest.NoFault, awstest.NoFault, awstest.NoFault}
	b.SetFault(func(awstest.Call) awstest.Fault { return faults[random.IntN(len(faults))] })
	var records []store.Record
	var keys []store.RecordKey
	for i := range 250 {
		key := store.RecordKey{Type: store.DedupRecord, ID: [32]byte{byte(i)}}
		records, keys = append(records, store.Record{Key: key, Value: []byte{byte(i)}}), append(keys, key)
	}
	must.OK(t, b.Store.Records.Put(t.Context(), "demo", records))
	values, err := b.Store.Records.Get(t.Context(), "demo", keys)
	must.OK(t, err)
	if !slices.EqualFunc(values, records, func(v []byte, r store.Record) bool { return bytes.Equal(v, r.Value) }) {
		t.Errorf("got %v", values)
	}
	if n := len(b.Calls()); n <= 13 {
		t.Errorf("%d calls, so nothing was retried", n)
	}
}

func TestARefusedDeletionIsAnError(t *testing.T) {
	s := scripted(func(*http.Request, []byte) (int, string) {
		return http.StatusOK, `<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code><Message>no</Message></Error></DeleteResult>`
	})
	must.Fail(t, s.Objects.Delete(t.Context(), []string{"a"}), "AccessDenied")
}
