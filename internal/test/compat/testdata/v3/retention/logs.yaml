logs:
  held: {origin: example.com/held, kind: trail, writers: anyone, readers: anyone, interval: 5ms, erasers: [{name: privacy, token_sha256: db0e88ab376f85f3dfed74c89f8d6e44d396eb37488f4b8a9daa7dce062b57df}], retention: 1d}
  shortened: {origin: example.com/shortened, kind: trail, writers: anyone, readers: anyone, interval: 5ms, retention: 1d}
