version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T" }]
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    rules:
      # What is deferred there only reads, or is released again by the platform's Close.
      - linters: [errcheck]
        source: 'defer [\w.]+\.(Close|Free)\(\)'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/braid/braid]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
