version: "2"

run:
  build-tags: [postgres, packages, testclock, apps, clients, conformance, faults]
  relative-path-mode: gomod

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - exptostd
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - intrange
    - lll
    - makezero
    - mirror
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    exhaustive:
      default-signifies-exhaustive: true
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        handlers:
          files: ["${base-path}/handlers/**"]
          deny:
            - pkg: github.com/countersign-mcp/countersign/cmd
              desc: &order "a folder imports only those after it: cmd, handlers, views, web, static, gateway, store"
        views:
          files: ["${base-path}/views/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/handlers, desc: *order}
        web:
          files: ["${base-path}/web/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/handlers, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/views, desc: *order}
        static:
          files: ["${base-path}/static/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/handlers, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/views, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/web, desc: *order}
        gateway:
          files: ["${base-path}/gateway/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/handlers, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/views, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/web, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/static, desc: *order}
        store:
          files: ["${base-path}/store/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/cmd, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/handlers, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/views, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/web, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/static, desc: *order}
            - {pkg: github.com/countersign-mcp/countersign/gateway, desc: *order}
        store-is-behind-the-gateway:
          files: ["!${base-path}/cmd/**", "!${base-path}/gateway/**", "!${base-path}/store/**"]
          list-mode: lax
          allow: [github.com/countersign-mcp/countersign/store/assert]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/store, desc: only gateway/ and cmd/ import store/}
        templates-take-plain-values:
          files: ["${base-path}/views/**"]
          deny:
            - {pkg: github.com/countersign-mcp/countersign/gateway/snapshot, desc: &plain "a template takes plain values"}
            - {pkg: github.com/countersign-mcp/countersign/gateway/admin, desc: *plain}
        sql-is-in-the-store:
          files: ["!${base-path}/store/**", "!${base-path}/cmd/countersign/e2e/**"]
          deny:
            - {pkg: database/sql, desc: all SQL is in store/}
            - {pkg: modernc.org/sqlite, desc: all SQL is in store/}
        echo-is-in-the-console:
          files: ["${base-path}/gateway/**", "${base-path}/store/**"]
          deny:
            - {pkg: github.com/labstack/echo, desc: the gateway speaks plain net/http}
        sdk-is-off-the-forwarding-path:
          files: ["!$test", "!${base-path}/cmd/**", "!${base-path}/gateway/**/*test/*.go", "!${base-path}/gateway/*test/*.go"]
          deny:
            - {pkg: github.com/modelcontextprotocol/go-sdk, desc: it rounds integers and drops unknown fields; use gateway/wire}

  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [noctx], text: httptest}
      # Tests run programs, read files and hold credentials of their own making.
      - {path: _test\.go, linters: [gosec], text: "G101|G117|G204|G30[1246]|G404|G602|G70[1-6]"}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/countersign-mcp/countersign]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
