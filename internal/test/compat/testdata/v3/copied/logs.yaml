logs:
  trail:
    kind: trail
    origin: example.com/copied
    writers: [{name: ci, token_sha256: 4c5dc9b7708905f77f5e5d16316b5dfb425e68cb326dcd55a860e90a7707031e}]
    readers: [{name: auditor, token_sha256: ee01576cac493eccf002b289602c136edfc517bb38881898e7faeea1aa07202c}]
    erasers: [{name: privacy, token_sha256: db0e88ab376f85f3dfed74c89f8d6e44d396eb37488f4b8a9daa7dce062b57df}]
    interval: 5ms
    retention: 1d
