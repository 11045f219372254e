# A private audit trail. docs/reference/config.md has every setting.
logs:
  audit:
    kind: trail
    # The origin names the log in every checkpoint and proof, and can never change.
    origin: example.com/audit
    readers:
      - name: auditor
        role: reader
        token_sha256: %s
    # Erasers may run `kiln erase`. Each erasure is logged, with their name and the reason.
    erasers:
      - name: privacy
        role: eraser
        token_sha256: %s
    # List the JSON fields that you will search by, and erase by.
    search:
      fields: [user, action]
    # Bodies are kept for ever, unless you give a number and s, h, d or y.
    # retention: 400d
    # A legal hold stops every new erasure and expiry.
    # hold: true
    # Each event records its writer's name. `kiln token NAME` makes more tokens.
    writers:
      - name: app
        role: writer
        token_sha256: %s
