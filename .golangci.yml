version: "2"

run:
  build-tags: [integration, interop, soak]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errname
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nolintlint
    - predeclared
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unused-parameter
        - name: var-naming
    # Imports point down: cmd, bench, server, controller, engine, segment, index, internal.
    depguard:
      rules:
        internal:
          files: ["${base-path}/internal/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/index, desc: imports point down}
        index-and-below:
          files: ["${base-path}/internal/**", "${base-path}/index/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/segment, desc: imports point down}
        segment-and-below:
          files: ["${base-path}/internal/**", "${base-path}/index/**", "${base-path}/segment/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/engine, desc: imports point down}
        engine-and-below:
          files: ["${base-path}/internal/**", "${base-path}/index/**", "${base-path}/segment/**", "${base-path}/engine/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/controller, desc: imports point down}
        controller-and-below:
          files: ["${base-path}/internal/**", "${base-path}/index/**", "${base-path}/segment/**", "${base-path}/engine/**", "${base-path}/controller/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/server, desc: imports point down}
        server-and-below:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/bench/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/bench, desc: imports point down}
        bench-and-below:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/cmd, desc: imports point down}
        product:
          files: ["$all", "!$test", "!${base-path}/test/**", "!**/{cli,damage,replica,security,store}test/*.go"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/cmd/millrace/internal/clitest, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/internal/damagetest, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/internal/security/kerberos/kerberostest, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/internal/security/securitytest, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/internal/store/storetest, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/internal/vfs/memfs, desc: for tests only}
            - {pkg: github.com/millrace-broker/millrace/server/internal/replica/replicatest, desc: for tests only}
        etcd:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/test/**", "!${base-path}/internal/quorum/{seat,voter}/**", "!${base-path}/internal/store/etcd/**"]
          deny:
            - {pkg: go.etcd.io/etcd, desc: only the command links etcd}
            - {pkg: github.com/millrace-broker/millrace/internal/quorum/seat, desc: only the command links etcd}
            - {pkg: github.com/millrace-broker/millrace/internal/quorum/voter, desc: only the command links etcd}
            - {pkg: github.com/millrace-broker/millrace/internal/store/etcd, desc: only the command links etcd}
        controller:
          files: ["${base-path}/controller/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/engine, desc: the controller knows nothing of logs}
            - {pkg: github.com/millrace-broker/millrace/segment, desc: the controller knows nothing of logs}
            - {pkg: github.com/millrace-broker/millrace/index, desc: the controller knows nothing of logs}
        storage:
          files: ["${base-path}/index/**", "${base-path}/segment/**", "${base-path}/engine/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/internal/store, desc: storage knows nothing of ZooKeeper}
            - {pkg: github.com/millrace-broker/millrace/internal/wire, desc: storage knows nothing of requests}
        below-node:
          files: ["${base-path}/server/internal/**", "!${base-path}/server/internal/{node,simulation}/**", "!$test"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/server/internal/node, desc: imports point down}
            - {pkg: github.com/millrace-broker/millrace/server$, desc: imports point down}
        below-api:
          files: ["${base-path}/server/internal/**", "!${base-path}/server/internal/{api,node,simulation}/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/server/internal/api, desc: a call upward is an interface wired in node}
        below-coordinators:
          files: ["${base-path}/server/internal/{replica,control,reconcile,mark,metadata,network,quota,auth}/**"]
          deny:
            - {pkg: github.com/millrace-broker/millrace/server/internal/coordinator, desc: a call upward is an interface wired in node}
            - {pkg: github.com/millrace-broker/millrace/server/internal/admin, desc: a call upward is an interface wired in node}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/millrace-broker/millrace]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
