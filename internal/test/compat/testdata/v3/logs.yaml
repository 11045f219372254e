logs:
  dedup:
    origin: example.com/dedup
    writers: anyone
    interval: 5ms
    search: {fields: [user]}
  events:
    kind: events
    origin: example.com/events
    writers: [{name: ci, token_sha256: 4c5dc9b7708905f77f5e5d16316b5dfb425e68cb326dcd55a860e90a7707031e}]
    interval: 5ms
    daily_entries: 100
    max_batch_entries: 10
    search: {fields: [user]}
  sigs:
    kind: rekor
    origin: sigs.example.com
    writers: anyone
    interval: 5ms
    search: {}
  private:
    origin: example.com/private
    writers: [{name: ci, token_sha256: 4c5dc9b7708905f77f5e5d16316b5dfb425e68cb326dcd55a860e90a7707031e}]
    readers: [{name: auditor, token_sha256: ee01576cac493eccf002b289602c136edfc517bb38881898e7faeea1aa07202c}]
    interval: 5ms
    search: {fields: [user]}
  certs:
    kind: ct
    origin: example.com/logs/certs
    writers: anyone
    interval: 5ms
    search: {}
    ct:
      roots: roots.pem
witness:
  name: example.com/witness
  logs: logs.list
