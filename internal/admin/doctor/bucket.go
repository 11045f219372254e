package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

// A Bucket is an S3-compatible one that its operator has set up, so nothing about it can be assumed.
type Bucket interface {
	store.Objects
	// IsPublic reports whether an object can be read with no credentials.
	IsPublic(ctx context.Context, key string) (bool, error)
	// KeepsVersions reports whether what is replaced or deleted below a prefix is kept for good.
	KeepsVersions(ctx context.Context, prefix string) (bool, error)
}

// CheckBucket checks what [Report.CheckStorage] doesn't. It touches no log's data. The config may be nil.
func (r *Report) CheckBucket(ctx context.Context, subject string, b Bucket, c *config.Config) {
	r.run(ctx, subject, "listings", bucket{b, c}.checkListings)
	r.run(ctx, subject, "privacy", bucket{b, c}.checkPrivacy)
	r.run(ctx, subject, "old versions", bucket{b, c}.checkVersions)
}

type bucket struct {
	Bucket
	config *config.Config
}

// withObjects runs a check while some objects exist.
func (b bucket) withObjects(ctx context.Context, keys []string, check func() (Finding, error)) Finding {
	var f Finding
	err := wait.Each(ctx, keys, racers, func(ctx context.Context, _ int, key string) error {
		_, err := b.Put(ctx, key, store.Object{Data: []byte("kiln doctor"), ContentType: "text/plain"}, "")
		return err
	})
	if err == nil {
		f, err = check()
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if leftErr := b.Delete(cleanup, keys); err == nil && f.Result != Failed {
		err = leftErr
	}
	if err != nil {
		return failed("check that you may read, write, list and delete there, and try again", "%v", err)
	}
	return f
}

// checkListings uses names like those of tiles, which a store that walks folders would list out of byte order.
func (b bucket) checkListings(ctx context.Context) Finding {
	dir := scratchPrefix + rand.Text() + "/"
	keys := strings.Fields("000 000.p/1 000.p/10 000.p/2 001.p/7 a-b/1 a.b a/1 a/2/1 a0 x001/000 x001/000.p/1")
	for i := range keys {
		keys[i] = dir + keys[i]
	}
	return b.withObjects(ctx, keys, func() (Finding, error) {
		for _, prefix := range []string{dir, dir + "000", dir + "a"} {
			for _, after := range append([]string{""}, keys...) {
				want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key <= after || !strings.HasPrefix(key, prefix) })
				limit := len(keys)
				if after != "" {
					limit = 3
				}
				listed, err := b.List(ctx, prefix, after, limit)
				if err != nil {
					return Finding{}, err
				}
				var got []string
				for _, object := range listed {
					got = append(got, object.Key)
				}
				if want = want[:min(len(want), limit)]; !slices.Equal(got, want) {
					short := func(keys []string) string { return strings.ReplaceAll(strings.Join(keys, " "), dir, "") }
					return failed("use another store, as a log could fork on this one", "a listing is out of order or incomplete: it gave [%.300s] for [%s]", short(got), short(want)), nil
				}
			}
		}
		return ok("new objects are listed at once, in the order of their bytes"), nil
	})
}

// checkPrivacy tries a key in each place that a policy might open by mistake.
func (b bucket) checkPrivacy(ctx context.Context) Finding {
	name := rand.Text()
	keys := []string{scratchPrefix + name, store.FileKey(ScratchLog, true, name), store.SpillPrefix(ScratchLog) + name}
	return b.withObjects(ctx, keys, func() (Finding, error) {
		for _, key := range keys {
			if public, err := b.IsPublic(ctx, key); err != nil || public {
				return failed("open only the folder public/ to anyone, or nothing", "%s can be read with no credentials", key), err
			}
		}
		return ok("a file under private/ can't be read with no credentials"), nil
	})
}

func (b bucket) checkVersions(ctx context.Context) Finding {
	const fix = "add a lifecycle rule that expires noncurrent versions after some days, or use a bucket with no versioning"
	finding, prefixes := failed, []string{}
	for _, log := range cmp.Or(b.config, new(config.Config)).Logs {
		if log.Kind.Layout().Bodies {
			prefixes = append(prefixes, store.FileKey(log.Name, log.Private(), ""), store.SpillPrefix(log.Name))
		}
	}
	// With no trail, old versions only cost money, so they draw a warning.
	if len(prefixes) == 0 {
		finding, prefixes = warning, []string{""}
	}
	for _, prefix := range prefixes {
		if keeps, err := b.KeepsVersions(ctx, prefix); err != nil {
			return finding("allow s3:GetBucketVersioning and s3:GetLifecycleConfiguration", "%v", err)
		} else if keeps {
			return finding(fix, "the bucket keeps old versions for good, so it would keep whatever a trail erases")
		}
	}
	return ok("what is replaced or deleted isn't kept for good")
}

// CheckHome reports whether the database, the bucket and the seed belong together. halt says
// why they don't, as "cause; fix", or is nil.
func (r *Report) CheckHome(ctx context.Context, subject string, halt error) {
	r.run(ctx, subject, "home", func(context.Context) Finding {
		if halt != nil {
			cause, fix, _ := strings.Cut(halt.Error(), "; ")
			return failed(fix, "%s", cause)
		}
		return ok("the database, the bucket and the seed belong together")
	})
}
