openapi: 3.0.3
info:
  title: Kiln
  version: "1"
  description: |
    The HTTP API of a Kiln transparency log. docs/reference/api.md is the manual.

    `kiln serve` answers both sides on one port. On AWS the write side is API
    Gateway, which redirects the read side's paths to a CDN. The CDN's errors
    are not problem documents.

    Every answer allows any CORS origin. Every route answers OPTIONS with 204,
    HEAD like GET, and any other method with 405. Any other path gets 404,
    apart from `kiln serve`'s own `/`, `/metrics`, `/healthz` and `/readyz`.
    `/logs/` is the same as `/logs`. `/logs/{log}` redirects to `/logs/{log}/`,
    which is also at `/logs/{log}/index.html`. `/logs/{log}/lookup` and every path
    below it are the lookup route, so a missing hash, or one with a slash, gets 400.
    Later versions may add fields.

    A private log (docs/guides/private.md) answers 401 to whoever has no token, at any
    path but its explorer's. A pass stands in for a token only at the URL that
    came with it.

    The routes below `/witness` are there if the config has a witness
    (docs/guides/run-a-witness.md). Their errors are one line of plain text, and they
    answer OPTIONS with 405.
servers:
  - url: http://127.0.0.1:8080
tags:
  - {name: write, description: The write side.}
  - {name: ct, description: "The write side of a ct log (RFC 6962)."}
  - {name: rekor, description: "The write side of a rekor log (Rekor v2)."}
  - {name: read, description: "The read side (c2sp.org/tlog-tiles and c2sp.org/static-ct-api)."}
  - {name: witness, description: "The site's witness for other logs (c2sp.org/tlog-witness)."}

paths:
  /logs:
    get:
      operationId: listLogs
      tags: [write]
      summary: List the public logs
      responses:
        "200":
          description: Their names.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Logs"}}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/add:
    post:
      operationId: add
      tags: [write]
      summary: Add one entry to a bytes or events log, or to a trail
      description: The body is the entry, byte for byte. It may be empty, and has at most 65,535 bytes, or 1 MiB in a trail.
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Proof"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
      requestBody:
        content:
          application/octet-stream: {schema: {type: string, format: binary, maxLength: 1048576}}
          "*/*": {}
      responses:
        "200":
          description: The entry is published. The answer is its index, or a proof, or JSON if Accept names it.
          content:
            text/plain:
              schema:
                oneOf:
                  - {type: string, pattern: "^[0-9]+$"}
                  - {$ref: "#/components/schemas/Proof"}
            application/json: {schema: {$ref: "#/components/schemas/Added"}}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Frozen"}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/SlowBody"}
        "410":
          description: A retry asked a trail for a proof, and the entry's body has since been erased or has expired. The detail gives its index.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/NotYet"}

  /logs/{log}/add-batch:
    post:
      operationId: addBatch
      tags: [write]
      summary: Add several entries to a bytes or events log, or to a trail, all or nothing
      description: The body, of at most 4 MiB once decompressed, is JSON, lines of text with an entry on each, or an entry bundle, in which each entry follows its length as a big-endian uint16.
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
        - {$ref: "#/components/parameters/ContentEncoding"}
        - {$ref: "#/components/parameters/Duplicates"}
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Batch"}}
          application/x-ndjson: {schema: {type: string}}
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Indexes"}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Frozen"}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/SlowBody"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/NotYet"}

  /logs/{log}/ingest:
    post:
      operationId: ingest
      tags: [write]
      summary: Take a log shipper's batch, for an events log or a trail
      description: |
        Whatever its Content-Type, the body is a JSON array or a Kubernetes EventList if all of it
        parses as one, and otherwise lines. It may be empty, and holds at most 100,000 events and
        32 MiB. An event that is too long is logged as a placeholder.
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
        - {$ref: "#/components/parameters/ContentEncoding"}
      requestBody:
        content:
          "*/*": {}
      responses:
        "202":
          description: The batch is durable, and will be logged in order.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Ingested"}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/v1/logs:
    post:
      operationId: exportLogs
      tags: [write]
      summary: Take OpenTelemetry log records, for an events log or a trail
      description: This is OTLP/HTTP, with the limits of ingest. Each answer has the encoding of its request.
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
        - {$ref: "#/components/parameters/ContentEncoding"}
      requestBody:
        description: An ExportLogsServiceRequest.
        content:
          application/x-protobuf: {}
          application/json: {}
      responses:
        "200":
          description: The records are durable, and will be logged in order. A partial success counts those that have only a placeholder.
          content:
            application/x-protobuf: {}
            application/json: {schema: {type: object}}
        "400": {$ref: "#/components/responses/OTLPRefused"}
        "401": {$ref: "#/components/responses/OTLPRefused"}
        "404": {$ref: "#/components/responses/OTLPRefused"}
        "413": {$ref: "#/components/responses/OTLPRefused"}
        "415": {$ref: "#/components/responses/OTLPRefused"}
        "429": {$ref: "#/components/responses/OTLPNotNow"}
        "503": {$ref: "#/components/responses/OTLPNotNow"}

  /logs/{log}/erase:
    post:
      operationId: erase
      tags: [write]
      summary: Erase the bodies of some entries of a trail
      description: |
        It needs an eraser's token. The erasure is logged as an entry, with the eraser's
        name, the indexes and the reason, and can't be undone. Erasing an entry twice is
        harmless. A frozen trail still erases, and daily_entries doesn't refuse an erasure.
        After a 4xx nothing was erased.
      security: [{token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Erasure"}}
      responses:
        "200":
          description: The erasure is published, at this index. The bodies and their terms are gone once the status's bodies.finished_below is above it.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Found"}}
        "202": {$ref: "#/components/responses/Queued"}
        "400":
          description: The request is malformed, has no index or an empty reason, or names an index that the log doesn't have.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "401": {$ref: "#/components/responses/NoToken"}
        "403":
          description: The trail is sealed, and logs nothing more here.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/SlowBody"}
        "409":
          description: The trail is under a legal hold.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "413":
          description: The request is over 4 MiB or its reason over 4,096 bytes, or it names over 100,000 entries or over 1,000 runs of neighbours.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/NotYet"}

  /logs/{log}/tickets/{id}:
    get:
      operationId: getTicket
      tags: [write]
      summary: Ask what became of a ticket
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {name: id, in: path, required: true, schema: {type: string}}
        - {$ref: "#/components/parameters/Duplicates"}
      responses:
        "200": {$ref: "#/components/responses/Indexes"}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Parked"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/lookup/{hash}:
    get:
      operationId: lookup
      tags: [write]
      summary: Find an entry in a bytes log with dedup
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {name: hash, in: path, required: true, description: The SHA-256 of a zero byte and then the entry., schema: {type: string, pattern: "^[0-9a-fA-F]{64}$"}}
        - {$ref: "#/components/parameters/Proof"}
      responses:
        "200":
          description: The index, or a proof.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Found"}}
            text/plain: {schema: {$ref: "#/components/schemas/Proof"}}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/status:
    get:
      operationId: getStatus
      tags: [write]
      summary: Get a log's state
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: The state, even of a halted log.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/pass:
    get:
      operationId: getPass
      tags: [write]
      summary: Swap a reader's token for a pass to a private log's files
      security: [{token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: Each file is at `<url>/<path>?pass=<pass>`.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Pass"}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/metrics:
    get:
      operationId: getMetrics
      tags: [write]
      summary: Scrape a private log of kiln serve
      security: [{token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: That log's series, for Prometheus.
          content:
            text/plain: {}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}

  /logs/{log}/ct/v1/add-chain:
    post:
      operationId: addChain
      tags: [ct]
      summary: Add a certificate
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Chain"}}
      responses:
        "200": {$ref: "#/components/responses/SCT"}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Frozen"}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/SlowBody"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/NotYet"}

  /logs/{log}/ct/v1/add-pre-chain:
    post:
      operationId: addPreChain
      tags: [ct]
      summary: Add a precertificate
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Chain"}}
      responses:
        "200": {$ref: "#/components/responses/SCT"}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Frozen"}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/SlowBody"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/WrongType"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/NotYet"}

  /logs/{log}/ct/v1/get-roots:
    get:
      operationId: getRoots
      tags: [ct]
      summary: List the accepted roots
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: The roots.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Roots"}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/api/v2/log/entries:
    post:
      operationId: addSignature
      tags: [rekor]
      summary: Add a signature
      security: [{}, {token: []}, {basic: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/Prefer"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {$ref: "#/components/parameters/ContentDigest"}
      requestBody:
        content:
          application/json:
            schema:
              description: Rekor's CreateEntryRequest. The names of its .proto files work too. A dsseRequestV002 is refused.
              type: object
              properties: {hashedRekordRequestV002: {type: object}}
      responses:
        "201":
          description: Sigstore's TransparencyLogEntry. A repeat gets its first index.
          content:
            application/json:
              schema: {type: object, required: [logIndex, logId, kindVersion, inclusionProof, canonicalizedBody]}
        "202": {$ref: "#/components/responses/Queued"}
        "400": {$ref: "#/components/responses/RekorRefused"}
        "401": {$ref: "#/components/responses/RekorNoToken"}
        "403": {$ref: "#/components/responses/RekorRefused"}
        "404": {$ref: "#/components/responses/RekorRefused"}
        "408": {$ref: "#/components/responses/RekorRefused"}
        "413": {$ref: "#/components/responses/RekorRefused"}
        "415": {$ref: "#/components/responses/RekorRefused"}
        "429": {$ref: "#/components/responses/RekorTooMany"}
        "503": {$ref: "#/components/responses/RekorNotNow"}
        "504": {$ref: "#/components/responses/RekorNotNow"}

  /logs/{log}/checkpoint:
    get:
      operationId: getCheckpoint
      tags: [read]
      summary: Get the signed tree
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: A signed note (c2sp.org/tlog-checkpoint). It may trail a write by a second.
          headers:
            Cache-Control: {$ref: "#/components/headers/OneSecond"}
          content:
            text/plain: {schema: {type: string}}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/tile/{level}/{n}:
    get:
      operationId: getTile
      tags: [read]
      summary: Get a tile of hashes
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {name: level, in: path, required: true, schema: {type: integer, minimum: 0, maximum: 63}}
        - {$ref: "#/components/parameters/TileIndex"}
      responses:
        "200": {$ref: "#/components/responses/Tile"}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/tile/entries/{n}:
    get:
      operationId: getBundle
      tags: [read]
      summary: Get a bytes or events log's entry bundle, or a trail's leaves
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/TileIndex"}
      responses:
        "200": {$ref: "#/components/responses/Tile"}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/tile/data/{n}:
    get:
      operationId: getDataTile
      tags: [read]
      summary: Get a ct log's data tile
      description: It may come with Content-Encoding gzip.
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {$ref: "#/components/parameters/TileIndex"}
      responses:
        "200": {$ref: "#/components/responses/Tile"}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/issuer/{fingerprint}:
    get:
      operationId: getIssuer
      tags: [read]
      summary: Get an issuer that a data tile names
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {name: fingerprint, in: path, required: true, description: The SHA-256 of the certificate., schema: {type: string, pattern: "^[0-9a-f]{64}$"}}
      responses:
        "200":
          description: The certificate, as DER.
          headers:
            Cache-Control: {$ref: "#/components/headers/Forever"}
          content:
            application/pkix-cert: {}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/body/expired:
    get:
      operationId: getExpired
      tags: [read]
      summary: Get the index of a trail's latest expiry
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: It isn't signed, so prove the entry that it names. There is no file until something has expired.
          headers:
            Cache-Control: {$ref: "#/components/headers/OneSecond"}
          content:
            text/plain: {schema: {type: string, pattern: '^[0-9]+\n$'}}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/body/{n}:
    get:
      operationId: getBodies
      tags: [read]
      summary: Get a file of a trail's bodies
      description: After a 404, try the other form of the path, as a full bundle's files may be merged at any time.
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - name: "n"
          in: path
          required: true
          description: The bundle's index, as in a tile's path, for its merged file. One round's file adds its first entry's index, and its time in milliseconds since 1970. Send the slashes as they are.
          schema: {type: string, pattern: '^(x[0-9]{3}/)*[0-9]{3}(\.[0-9]+-[0-9]+)?$', example: x001/234.315904-1800005400123}
      responses:
        "200":
          description: A record for each entry, as docs/reference/trail-format.md has them. An erasure or an expiry replaces a record with a marker, so the file can change.
          headers:
            Cache-Control: {$ref: "#/components/headers/OneMinute"}
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/search/statement:
    get:
      operationId: getSearchStatement
      tags: [read]
      summary: Get what a log has signed of its search index
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: The index's segments, and a signed note, as docs/reference/search-format.md has them.
          headers:
            Cache-Control: {$ref: "#/components/headers/OneSecond"}
          content:
            text/plain: {}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/search/{rules}/{segment}/{file}:
    get:
      operationId: getSearchFile
      tags: [read]
      summary: Get a page or a node of the search index
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
        - {name: rules, in: path, required: true, schema: {type: string, pattern: "^v[0-9]+-[0-9a-f]{16}$"}}
        - {name: segment, in: path, required: true, description: "Its range and, in a trail, what it leaves out.", schema: {type: string, pattern: "^[0-9]+-[0-9]+((-[0-9]+){3})?$"}}
        - {name: file, in: path, required: true, schema: {type: string, pattern: "^[0-2]-[0-9]+$"}}
      responses:
        "200":
          description: It is deleted some minutes after a statement supersedes its segment, or at once after an erasure or an expiry. A cache may keep a trail's for a minute.
          content:
            application/octet-stream: {}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/log.json:
    get:
      operationId: getAbout
      tags: [read]
      summary: Get a log's origin, keys and URLs
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: None of it is signed.
          content:
            application/json: {schema: {$ref: "#/components/schemas/About"}}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/log.v3.json:
    get:
      operationId: getCTMetadata
      tags: [read]
      summary: Get a ct log's metadata for browsers' log lists
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: The metadata.
          content:
            application/json:
              schema: {type: object, required: [key, log_id, mmd, submission_url, monitoring_url, temporal_interval]}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/trusted_root.json:
    get:
      operationId: getTrustedRoot
      tags: [read]
      summary: Get a rekor log's keys for Sigstore's clients
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: A TrustedRoot, with retired keys too.
          content:
            application/json:
              schema: {type: object, required: [mediaType, tlogs]}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/signing_config.json:
    get:
      operationId: getSigningConfig
      tags: [read]
      summary: Get a rekor log's write URL for Sigstore's clients
      security: [{}, {token: []}, {basic: []}, {pass: []}]
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: A SigningConfig, with no token.
          content:
            application/json:
              schema: {type: object, required: [mediaType, rekorTlogUrls, rekorTlogConfig]}
        "307": {$ref: "#/components/responses/ReadSide"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /logs/{log}/:
    get:
      operationId: getExplorer
      tags: [read]
      summary: Open the explorer
      parameters:
        - {$ref: "#/components/parameters/Log"}
      responses:
        "200":
          description: One page that needs no other.
          content:
            text/html: {}
        "307": {$ref: "#/components/responses/ReadSide"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /witness/add-checkpoint:
    post:
      operationId: addCheckpoint
      tags: [witness]
      summary: Have a checkpoint cosigned
      requestBody:
        description: The line `old SIZE`, a line for each hash of a consistency proof, a blank line and the signed checkpoint.
        required: true
        content:
          text/plain: {schema: {type: string}}
      responses:
        "200":
          description: The checkpoint is stored. The lines are its Ed25519 cosignature, and its ML-DSA-44 one.
          content:
            text/plain: {schema: {type: string, pattern: '^(— \S+ \S+\n){2}$'}}
        "400": {description: "The request is malformed, or its old size is above the checkpoint's.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "403": {description: "No listed key signed, or a listed key's signature is invalid.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "404": {description: "The origin isn't on the witness's list.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "409":
          description: The old size isn't the one that the witness holds, which is the body.
          content:
            text/x.tlog.size: {}
        "413": {description: "The request is over 64 KiB, or the checkpoint is over 8 KiB before its signatures.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "422": {description: "The proof fails, or the root isn't the one for that size.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {description: "Storage failed, or the log's state is lost. The checkpoint may still have been taken.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}

  /witness/sign-subtree:
    post:
      operationId: signSubtree
      tags: [witness]
      summary: Have part of a cosigned tree signed
      requestBody:
        description: The line `subtree START END`, its hash, a line for each hash of its proof, a blank line and the cosigned checkpoint.
        required: true
        content:
          text/plain: {schema: {type: string}}
      responses:
        "200":
          description: An ML-DSA-44 signature with no time. It is bare base64 if the checkpoint had exactly one signature line, and otherwise such a line.
          content:
            text/plain: {schema: {type: string, pattern: '^(— \S+ )?[A-Za-z0-9+/=]+\n$'}}
        "400": {description: "The request is malformed, or names no valid subtree.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "403": {description: "The checkpoint lacks this witness's ML-DSA-44 cosignature.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "404": {description: "The origin isn't on the witness's list.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "413": {description: "The request is over 64 KiB, or the checkpoint is over 8 KiB before its signatures.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "422": {description: "The proof fails.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {description: "Storage failed, or the log's state is lost.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}

  /witness/{origin}/checkpoint:
    get:
      operationId: getCosigned
      tags: [witness]
      summary: Get the latest checkpoint that the witness cosigned for a log
      parameters:
        - {name: origin, in: path, required: true, description: The origin's SHA-256., schema: {type: string, pattern: "^[0-9a-f]{64}$"}}
      responses:
        "200":
          description: The checkpoint, with the log's verified signatures and the witness's.
          headers:
            Cache-Control: {$ref: "#/components/headers/OneSecond"}
          content:
            text/plain: {schema: {type: string}}
        "307": {$ref: "#/components/responses/ReadSide"}
        "404": {description: "The witness has no checkpoint of that log.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {description: "Storage failed.", content: {text/plain: {schema: {$ref: "#/components/schemas/Refusal"}}}}

  /witness/witness.json:
    get:
      operationId: getWitness
      tags: [witness]
      summary: Get the witness's name and keys
      responses:
        "200":
          description: They aren't signed, so get the keys that you trust from the operator.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Witness"}}
        "429": {$ref: "#/components/responses/Throttled"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A member's own token or an OIDC token. A write needs a writer's, unless the log's writers are `anyone`, erasing needs an eraser's, and reading a private log needs a reader's."}
    basic: {type: http, scheme: basic, description: The same token as the password. The user name is ignored.}
    pass: {type: apiKey, in: query, name: pass, description: A pass to one private log's files.}

  parameters:
    Log: {name: log, in: path, required: true, schema: {type: string, pattern: "^[a-z0-9][a-z0-9-]{0,62}$"}}
    TileIndex:
      name: "n"
      in: path
      required: true
      description: The index in groups of three digits, and then a partial tile's width. Send its slashes as they are.
      schema: {type: string, pattern: '^(x[0-9]{3}/)*[0-9]{3}(\.p/[0-9]{1,3})?$', example: x001/234.p/56}
    Proof:
      name: proof
      in: query
      description: With 1, the answer is a tlog-proof.
      schema: {type: string, enum: ["1", "true", "0", "false"]}
    Duplicates:
      name: duplicates
      in: query
      description: With 1, the answer says which entries the log had already.
      schema: {type: string, enum: ["1", "true", "0", "false"]}
    Prefer:
      name: Prefer
      in: header
      description: With respond-async, the answer is a 202 as soon as the ticket is stored.
      schema: {type: string, example: respond-async}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: The same key, writer, route and entries are logged once, for 30 days.
      schema: {type: string, maxLength: 255}
    ContentDigest:
      name: Content-Digest
      in: header
      description: The body's sha-256 or sha-512 (RFC 9530). A body that doesn't match is refused.
      schema: {type: string}
    ContentEncoding:
      name: Content-Encoding
      in: header
      schema: {type: string, enum: [gzip, identity]}

  headers:
    RetryAfter: {required: true, description: Seconds to wait., schema: {type: integer, minimum: 1}}
    TicketURL: {required: true, description: The ticket's URL., schema: {type: string, pattern: "^/logs/[a-z0-9-]+/tickets/[A-Za-z0-9_-]+$"}}
    OneSecond: {required: true, schema: {type: string, enum: ["public, max-age=1", "private, max-age=1"]}}
    OneMinute: {required: true, schema: {type: string, enum: ["public, max-age=60", "private, max-age=60"]}}
    Forever: {required: true, schema: {type: string, enum: ["public, max-age=31536000, immutable", "private, max-age=31536000, immutable"]}}

  responses:
    Indexes:
      description: The entries are published. There is an index for each, in order.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Indexes"}}
    SCT:
      description: The certificate is published. A repeat gets the first index and timestamp.
      content:
        application/json: {schema: {$ref: "#/components/schemas/SCT"}}
    Tile:
      description: The tile, which never changes. A partial tile is deleted some minutes after its full tile appears.
      headers:
        Cache-Control: {$ref: "#/components/headers/Forever"}
      content:
        application/octet-stream: {schema: {type: string, format: binary}}
    Queued:
      description: The ticket is stored, and waits to be logged.
      headers:
        Location: {$ref: "#/components/headers/TicketURL"}
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content:
        application/json: {schema: {$ref: "#/components/schemas/Ticket"}}
    ReadSide:
      description: The file is at the CDN.
      headers:
        Location: {required: true, schema: {type: string}}
    Throttled:
      description: On AWS, the stack's request rate is exceeded. This comes from API Gateway, with no Retry-After.
      content:
        application/json: {schema: {type: object, properties: {message: {type: string}}}}
    TooMany:
      description: The write doesn't fit in the log's daily_entries, and Retry-After runs to midnight UTC, or for a shipper at most a minute. Or, as plain JSON with no Retry-After, API Gateway's request rate is exceeded.
      headers:
        Retry-After: {schema: {type: integer, minimum: 1, maximum: 86400}}
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        application/json: {schema: {type: object, properties: {message: {type: string}}}}
    Malformed:
      description: The request is malformed, its body doesn't match its headers, or a ct log doesn't accept the chain.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    NoToken:
      description: The request has no valid token.
      headers:
        WWW-Authenticate: {required: true, schema: {type: string, enum: [Bearer]}}
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    Frozen:
      description: The log is frozen.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    NotFound:
      description: There is no such log, or it has no such route, ticket, entry or file.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    SlowBody:
      description: The body took too long to arrive.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    Parked:
      description: The ticket is parked, and waits for the log's operator.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    TooLarge:
      description: The body, an entry or the number of entries is over its limit.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    WrongType:
      description: The Content-Type or the Content-Encoding can't be used, or text may have been altered on its way.
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    Unavailable:
      description: The log is overloaded or halted, its storage failed, or the token's OIDC issuer is down. A shipper also gets it from a frozen log, and for a body that broke off. A write may still be logged.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
        Location: {description: The ticket's URL if the entries are known to be logged., schema: {type: string}}
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    NotYet:
      description: The ticket is stored, and wasn't published within 20 seconds. Ask at its Location.
      headers:
        Location: {$ref: "#/components/headers/TicketURL"}
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
    OTLPRefused:
      description: The request is refused, for the same cause as that status has on the ingest route.
      content:
        application/x-protobuf: {}
        application/json: {schema: {$ref: "#/components/schemas/RPCStatus"}}
    OTLPNotNow:
      description: The records should be sent again, for the same cause as that status has on the ingest route.
      headers:
        Retry-After: {description: Only API Gateway's 429 lacks it., schema: {type: integer, minimum: 1, maximum: 60}}
      content:
        application/x-protobuf: {}
        application/json: {schema: {type: object, required: [message]}}
    RekorRefused:
      description: The request is refused, for the same cause as that status has on the add route.
      content:
        application/json: {schema: {$ref: "#/components/schemas/RPCStatus"}}
    RekorNoToken:
      description: The request has no valid token.
      headers:
        WWW-Authenticate: {required: true, schema: {type: string, enum: [Bearer]}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/RPCStatus"}}
    RekorTooMany:
      description: The write doesn't fit in the log's daily_entries, and Retry-After runs to midnight UTC. Or, with only a message and no Retry-After, API Gateway's request rate is exceeded.
      headers:
        Retry-After: {schema: {type: integer, minimum: 1, maximum: 86400}}
      content:
        application/json: {schema: {anyOf: [{$ref: "#/components/schemas/RPCStatus"}, {type: object, required: [message]}]}}
    RekorNotNow:
      description: The log can't answer now, for the same cause as that status has on the add route. The write may still be logged.
      headers:
        Retry-After: {$ref: "#/components/headers/RetryAfter"}
        Location: {description: The ticket's URL if it is known to be stored., schema: {type: string}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/RPCStatus"}}

  schemas:
    Index: {type: integer, format: int64, minimum: 0}
    Base64: {type: string, format: byte}
    Proof: {type: string, description: A proof by c2sp.org/tlog-proof., pattern: '^c2sp\.org/tlog-proof@v1\n'}
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string, description: The cause and the fix. Its wording may change.}
    RPCStatus:
      type: object
      required: [code, message, details]
      properties:
        code: {type: integer, description: The gRPC code that goes with the status.}
        message: {type: string, description: The cause and the fix. Its wording may change.}
        details: {type: array, maxItems: 0, items: {type: object}}
    Refusal: {type: string, description: The cause and the fix. Its wording may change., pattern: '^.+\n$'}
    Witness:
      type: object
      required: [name, keys]
      properties:
        name: {type: string}
        keys: {type: array, minItems: 2, items: {type: string}, description: "The verifier keys: Ed25519, and then ML-DSA-44."}
    Logs:
      type: object
      required: [logs]
      properties:
        logs: {type: array, items: {type: string}}
    Added:
      type: object
      required: [index, duplicate]
      properties:
        index: {$ref: "#/components/schemas/Index"}
        leaf_hash: {type: string, pattern: "^[0-9a-f]{64}$", description: "It is there for every log but a trail, whose leaf depends on a salt that no receipt holds."}
        duplicate: {type: boolean, description: An earlier ticket logged the entry.}
        header: {type: string, description: "What an events log put before the entry, or the lines of a trail's leaf that give its time and writer."}
    Batch:
      type: object
      required: [entries]
      additionalProperties: false
      properties:
        entries: {type: array, minItems: 1, maxItems: 10000, items: {$ref: "#/components/schemas/Base64"}}
    Ingested:
      type: object
      required: [entries, placeholders, tickets]
      properties:
        entries: {type: integer, minimum: 0, description: "How many entries will be logged, placeholders included."}
        placeholders: {type: integer, minimum: 0}
        tickets: {type: array, items: {type: string}, description: "The IDs of the tickets that hold the entries, in order."}
    Erasure:
      type: object
      required: [indexes, reason]
      additionalProperties: false
      properties:
        indexes: {type: array, minItems: 1, maxItems: 100000, items: {$ref: "#/components/schemas/Index"}, description: "In any order. They may make at most 1,000 runs of neighbours."}
        reason: {type: string, minLength: 1, maxLength: 4096, description: "Every reader of the log sees it. The limit is in bytes."}
    Indexes:
      type: object
      required: [indexes]
      properties:
        indexes: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Index"}}
        duplicates: {type: array, minItems: 1, items: {type: boolean}, description: "If asked for: whether each entry was in the log, or earlier in the batch."}
        header: {type: string, description: "What an events log put before each entry, or the lines of a trail's leaves that give their time and writer."}
    Ticket:
      type: object
      required: [ticket]
      properties:
        ticket: {type: string, description: An opaque ID.}
    Pass:
      type: object
      required: [url, pass, expires_in]
      properties:
        url: {type: string, description: Where the log's files are. It may be relative.}
        pass: {type: string}
        expires_in: {type: integer, minimum: 1, description: Seconds.}
    Found:
      type: object
      required: [index]
      properties:
        index: {$ref: "#/components/schemas/Index"}
    Status:
      type: object
      required: [state, size, reason, behind_seconds, missing_witnesses, parked, problem]
      properties:
        state: {type: string, enum: [active, frozen, halted]}
        size: {$ref: "#/components/schemas/Index"}
        reason: {type: string, description: Why the log is not growing. It is empty if all is well.}
        behind_seconds: {type: number, minimum: 0, description: How long the oldest queued ticket has waited.}
        missing_witnesses: {type: array, items: {type: string}}
        parked: {type: integer, minimum: 0, maximum: 100, description: Parked tickets. The count stops at 100.}
        problem: {type: string, description: "What keeps the log from taking entries, other than a halt. It is empty if there is none."}
        sealed: {type: boolean, description: "Present if the log signs nothing more here. Its state is then frozen."}
        bodies: {$ref: "#/components/schemas/Bodies"}
    Bodies:
      type: object
      description: A trail's erasures and retention. No other log has it.
      required: [finished_below, unfinished_seconds, kept_from, hold]
      properties:
        finished_below: {type: integer, format: int64, minimum: 0, description: "Every erasure and expiry that is logged below this index has been carried out, in the search index too."}
        unfinished_seconds: {type: number, minimum: 0, description: "The age of the oldest that is known not to be, or 0."}
        kept_from: {type: integer, format: int64, minimum: 0, description: The first entry that hasn't expired.}
        hold: {type: boolean, description: A legal hold stops every new erasure and expiry.}
        retention: {type: string, pattern: "^[0-9]+[shdy]$", description: It is absent if bodies are kept for ever.}
        expires_below: {type: integer, format: int64, minimum: 1, description: The next expiry is planned to take the bodies below this index.}
        expires_at: {type: string, format: date-time, description: When that is due.}
        waiting: {type: string, description: "Why nothing expires before waiting_until, such as a retention that was shortened."}
        waiting_until: {type: string, format: date-time}
    About:
      type: object
      required: [origin, kind, keys, submission_url, monitoring_url]
      properties:
        origin: {type: string}
        kind: {type: string, example: bytes}
        keys: {type: array, minItems: 1, items: {type: string}, description: Verifier keys with Ed25519 first.}
        submission_url: {type: string}
        monitoring_url: {type: string}
        max_batch_entries: {type: integer, minimum: 1, description: "The most entries in a batch, if that is below 10,000."}
        private: {type: boolean, description: It is there only for a private log.}
        sealed_size: {type: integer, minimum: 0, description: "The log's final size. It is there only once the log is sealed in this home."}
        retired_keys: {type: array, items: {type: string}}
        witnesses: {type: array, items: {type: string}}
    Chain:
      type: object
      required: [chain]
      properties:
        chain: {type: array, minItems: 1, maxItems: 16, items: {$ref: "#/components/schemas/Base64"}, description: DER certificates with the leaf first.}
    Roots:
      type: object
      required: [certificates]
      properties:
        certificates: {type: array, items: {$ref: "#/components/schemas/Base64"}}
    SCT:
      type: object
      required: [sct_version, id, timestamp, extensions, signature]
      properties:
        sct_version: {type: integer, enum: [0]}
        id: {$ref: "#/components/schemas/Base64"}
        timestamp: {type: integer, format: int64}
        extensions: {$ref: "#/components/schemas/Base64"}
        signature: {$ref: "#/components/schemas/Base64"}
