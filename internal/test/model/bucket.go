package model

import (
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// prefixWrites is S3's limit for a prefix, in writes a second. The model counts
// the whole bucket as one prefix.
const prefixWrites = 3500

// A bucket is an S3 bucket.
type bucket struct {
	objects map[string]object
	writes  allowance
	// written counts the bytes of all PUTs.
	written int
	// beforePut, if set, is told the key of each object that is about to be written.
	beforePut func(key string)
}

type object struct {
	data           []byte
	etag, encoding string
	modified       time.Time
	tags           string
	// versions counts the writes of this key.
	versions int
}

func bucketError(status int, code string) reply {
	return reply{status: status, body: []byte("<Error><Code>" + code + "</Code></Error>")}
}

// s3 answers one S3 request. A failed one is billed like any other.
func (c *cloud) s3(r *http.Request, body []byte) reply {
	b, key, query := &c.bucket, strings.TrimPrefix(r.URL.Path, "/"), r.URL.Query()
	if r.Method != http.MethodGet && !b.writes.open(prefixWrites) {
		return bucketError(http.StatusServiceUnavailable, "SlowDown")
	}
	switch {
	case r.Method == http.MethodPut:
		c.meter.add(bucketWrites, 1)
		answer := b.put(key, r.Header, body)
		if answer.status == http.StatusOK && b.objects[key].tags != "" {
			c.meter.add(bucketTags, 1)
		}
		return answer
	case r.Method == http.MethodGet && query.Get("list-type") == "2":
		c.meter.add(bucketWrites, 1)
		return b.list(query)
	case r.Method == http.MethodGet:
		c.meter.add(bucketReads, 1)
		o, ok := b.objects[key]
		if !ok {
			return bucketError(http.StatusNotFound, "NoSuchKey")
		}
		return reply{status: http.StatusOK, header: http.Header{"Etag": {o.etag}, "Content-Encoding": {o.encoding}}, body: o.data}
	case r.Method == http.MethodPost && query.Has("delete"):
		return b.delete(body)
	}
	return bucketError(http.StatusBadRequest, "InvalidRequest")
}

func (b *bucket) put(key string, header http.Header, body []byte) reply {
	b.writes.spend(1)
	old, exists := b.objects[key]
	switch match := header.Get("If-Match"); {
	case match != "" && !exists:
		return bucketError(http.StatusNotFound, "NoSuchKey")
	case match != "" && match != old.etag, exists && header.Get("If-None-Match") == "*":
		return bucketError(http.StatusPreconditionFailed, "PreconditionFailed")
	}
	if b.beforePut != nil {
		b.beforePut(key)
	}
	// As in S3, the ETag follows from the bytes alone.
	etag := fmt.Sprintf(`"%08x"`, crc32.ChecksumIEEE(body))
	b.objects[key] = object{body, etag, header.Get("Content-Encoding"), time.Now(), header.Get("X-Amz-Tagging"), old.versions + 1}
	b.written += len(body)
	return reply{status: http.StatusOK, header: http.Header{"Etag": {etag}}}
}

func (b *bucket) list(query url.Values) reply {
	limit, err := strconv.Atoi(query.Get("max-keys"))
	if err != nil || limit < 1 {
		return bucketError(http.StatusBadRequest, "InvalidArgument")
	}
	prefix, after := query.Get("prefix"), max(query.Get("start-after"), query.Get("continuation-token"))
	var keys []string
	for key := range b.objects {
		if strings.HasPrefix(key, prefix) && key > after {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	var out strings.Builder
	element := func(name, text string) {
		fmt.Fprintf(&out, "<%s>", name)
		_ = xml.EscapeText(&out, []byte(text)) // A Builder takes everything.
		fmt.Fprintf(&out, "</%s>", name)
	}
	out.WriteString("<ListBucketResult>")
	if limit = min(limit, 1000); len(keys) > limit {
		keys = keys[:limit]
		element("IsTruncated", "true")
		element("NextContinuationToken", keys[limit-1])
	}
	for _, key := range keys {
		out.WriteString("<Contents>")
		element("Key", key)
		element("LastModified", b.objects[key].modified.UTC().Format(time.RFC3339))
		element("Size", strconv.Itoa(len(b.objects[key].data)))
		out.WriteString("</Contents>")
	}
	return reply{status: http.StatusOK, body: []byte(out.String() + "</ListBucketResult>"), items: len(keys)}
}

func (b *bucket) delete(body []byte) reply {
	var in struct {
		Keys []string `xml:"Object>Key"`
	}
	if xml.Unmarshal(body, &in) != nil || len(in.Keys) == 0 || len(in.Keys) > 1000 {
		return bucketError(http.StatusBadRequest, "MalformedXML")
	}
	for _, key := range in.Keys {
		b.writes.spend(1)
		delete(b.objects, key)
	}
	return reply{status: http.StatusOK, body: []byte("<DeleteResult/>"), items: len(in.Keys)}
}
