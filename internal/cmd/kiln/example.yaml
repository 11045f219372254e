# The logs that this Kiln serves. Run `kiln check` after each change.
logs:
  # The name is the end of the log's URL, /logs/demo. It can never change.
  demo:
    # The log's name in its checkpoints and keys. It can never change either, so
    # put your own domain here before you add anything that matters.
    origin: example.com/demo

    # Entries are public, and can never be removed. To limit who adds them,
    # replace "anyone" with a list of the lines that `kiln token` prints.
    writers: anyone

    # These cap the bill. The first bounds a request, and the second a UTC day.
    max_batch_entries: 1000
    daily_entries: 1000000

    # The rest is optional.
    #
    # Log a repeat again, instead of answering with its first index. Permanent.
    # dedup: false
    #
    # The least time between rounds. On AWS, longer is cheaper.
    # interval: 200ms
    #
    # Parts of the queue. On AWS the default 4 carry about 300 single adds a second.
    # shards: 16
    #
    # The largest entry. The default, and the most, is 65535.
    # max_entry_bytes: 4096
    #
    # Publish only what these witnesses have cosigned: a tlog-policy file.
    # witnesses: witnesses.policy
    #
    # Refuse new entries. Reading goes on.
    # frozen: true

  # A Certificate Transparency log:
  #
  # ct2027h1:
  #   kind: ct
  #   origin: ct.example.com/logs/ct2027h1
  #   writers: anyone
  #   ct:
  #     roots: roots.pem
  #     not_after_start: 2027-01-01T00:00:00Z
  #     not_after_limit: 2027-07-01T00:00:00Z
