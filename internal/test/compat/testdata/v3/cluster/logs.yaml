logs:
  demo:
    origin: example.com/demo
    writers: anyone
