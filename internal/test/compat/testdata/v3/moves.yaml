logs:
  sealed: {origin: example.com/sealed, writers: anyone, interval: 5ms, frozen: true}
  arriving: {origin: example.com/arriving, writers: anyone, interval: 5ms, imported: true}
