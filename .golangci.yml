version: "2"
run:
  build-tags: [e2e, long]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilnesserr, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    misspell:
      ignore-rules: [fourten] # an entry of a public test log
    revive:
      rules:
        - name: package-comments
        - name: exported
          arguments: [disable-stuttering-check]
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: indent-error-flow
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
