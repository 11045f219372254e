# make dist runs this, and sets the variables. The same source, version and Go release
# give the same bytes on any machine, so nothing here takes a time or an owner from it.
version: 2
project_name: kiln
dist: bin/release

env: [CGO_ENABLED=0, GOFLAGS=, GOEXPERIMENT=]

snapshot:
  version_template: "{{ .Env.PACKAGE_VERSION }}"

builds:
  - &kiln
    id: linux-amd64
    targets: [linux_amd64_v1]
    skip: '{{ not (contains .Env.PLATFORMS "linux/amd64") }}'
    main: ./internal/cmd/kiln
    flags: [-trimpath, -buildvcs=false]
    mod_timestamp: "946684800"
    ldflags: ["-s -w -buildid= -X main.version={{ .Env.VERSION }}"]
  - {<<: *kiln, id: linux-arm64, targets: [linux_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "linux/arm64") }}'}
  - {<<: *kiln, id: darwin-amd64, targets: [darwin_amd64_v1], skip: '{{ not (contains .Env.PLATFORMS "darwin/amd64") }}'}
  - {<<: *kiln, id: darwin-arm64, targets: [darwin_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "darwin/arm64") }}'}
  - {<<: *kiln, id: windows-amd64, targets: [windows_amd64_v1], skip: '{{ not (contains .Env.PLATFORMS "windows/amd64") }}'}
  - {<<: *kiln, id: windows-arm64, targets: [windows_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "windows/arm64") }}'}

archives:
  - id: kiln
    name_template: &name "kiln_{{ .Env.VERSION }}_{{ .Os }}_{{ .Arch }}"
    format_overrides: [{goos: windows, formats: [zip]}]
    builds_info: &program {owner: root, group: root, mode: 0755, mtime: &time "2000-01-01T00:00:00Z"}
    files:
      - {src: README.md, info: &text {owner: root, group: root, mode: 0644, mtime: *time}}
      - {src: "LICENSE*", info: *text}
  # make dist has built the functions, each with the config, and has set their modes.
  - {id: add-entry, name_template: function-add-entry, meta: true, formats: [zip], files: [{src: bin/functions/add-entry, dst: ., info: {mtime: *time}}]}
  - {id: sequencer, name_template: function-sequencer, meta: true, formats: [zip], files: [{src: bin/functions/sequencer, dst: ., info: {mtime: *time}}]}
  - {id: witness, name_template: function-witness, meta: true, formats: [zip], files: [{src: bin/functions/witness, dst: ., info: {mtime: *time}}]}

nfpms:
  - file_name_template: *name
    formats: [deb, rpm]
    description: A transparency log, and the commands to write to, read and audit one.
    homepage: https://github.com/kiln-log/kiln
    maintainer: The Kiln project
    section: net
    mtime: *time
    umask: 0
    rpm: {buildhost: kiln}
    contents:
      - {src: internal/cmd/kiln/package/kiln.service, dst: /usr/lib/systemd/system/kiln.service, file_info: {mode: 0644, mtime: *time}}
      - {dst: /etc/kiln, type: dir, file_info: {mode: 0755, mtime: *time}}
    scripts: {postinstall: internal/cmd/kiln/package/postinstall.sh}

checksum:
  name_template: SHA256SUMS
