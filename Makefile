# Everything here needs only Go, except that `vendor` and `apps` need npm, and `conformance` and `clients` micromamba.
# See docs/development.md.

# Tools are installed under their version, so that a new pin installs a new tool.
TOOLS    := .tools
GOLANGCI := $(TOOLS)/v2.15.0/golangci-lint
SQLC     := $(TOOLS)/v1.31.1/sqlc
TEMPL    := $(TOOLS)/$(shell awk '$$1 == "github.com/a-h/templ" { print $$2 }' go.mod)/templ

E2E   := cmd/countersign/e2e
PEERS := $(E2E)/testdata/peers

SUITE     := $(E2E)/testdata/conformance
REFERENCE := $(TOOLS)/v1.8.0/everything-server

APPS    := $(E2E)/testdata/apps
CLIENTS := $(E2E)/testdata/clients
# The Python SDK with its Python, and a recent Node for the conformance suite, the Inspector and TypeScript.
CLIENTS_ENV := $(TOOLS)/mcp-1.28.1
CLIENTS_PATH = PATH="$(CURDIR)/$(CLIENTS_ENV)/bin:$$PATH"

# The race detector needs cgo, and so a C compiler. It leaves out the translated C of SQLite, which it would slow badly.
RACE = $(if $(and $(filter 1,$(shell go env CGO_ENABLED)),$(shell command -v $$(go env CC))),-race -gcflags=modernc.org/sqlite/lib=-race=false)

# Go's own ten minutes are too few for the end-to-end package on a small machine.
TIMEOUT := -timeout 40m

.PHONY: build dist demo quick test postgres packages faults clients apps conformance fuzz lint generate bench vendor clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/countersign

# Static binaries, and for Linux a Debian package too, which takes dpkg-deb.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist:
	@set -e; for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; binary=dist/countersign-$$GOOS-$$GOARCH$$(go env GOEXE); echo $$binary; \
		CGO_ENABLED=0 go build -trimpath -ldflags=-s -o $$binary ./cmd/countersign; \
		[ $$GOOS != linux ] || cmd/countersign/packaging/deb.sh $$binary $$GOARCH; \
	done
	cd dist && shasum -a 256 countersign* > SHA256SUMS

demo: build
	@bin/countersign demo

# The tests to run between edits: every package but the end-to-end one, without the race detector.
quick:
	go test $(TESTFLAGS) $$(go list ./... | grep -v /$(E2E))

# Run from its own folder, the end-to-end package is never cached and gets to say what it skipped.
test: $(if $(shell command -v npm),$(PEERS)/node_modules)
	go test $(TIMEOUT) $(RACE) $(TESTFLAGS) $$(go list ./... | grep -v /$(E2E))
	go test -C $(E2E) $(TIMEOUT) $(RACE) $(TESTFLAGS)
	@$(if $(RACE),,echo "SKIPPED: the race detector, which needs cgo and a C compiler.")

# pg_virtualenv comes with Debian's PostgreSQL. It starts a server for one command, and names it in PG* variables.
postgres:
	pg_virtualenv -t -o fsync=off -o max_connections=500 env COUNTERSIGN_TEST_POSTGRES=postgres:/// \
		go test $(TIMEOUT) -tags postgres $(TESTFLAGS) ./store/... ./gateway/... ./handlers/...
	go test -C $(E2E) -tags postgres -run TestReplicas $(TESTFLAGS)

packages:
	$(MAKE) dist PLATFORMS=linux/$$(go env GOARCH)
	go test -C $(E2E) -tags packages -run TestPackages $(TESTFLAGS)

faults:
	@[ "$$(uname) $$(id -u)" = "Linux 0" ] || { echo "This target needs Linux and root, to mount a small tmpfs on a temporary folder." >&2; exit 1; }
	go test -C $(E2E) $(TIMEOUT) -tags faults -run '^TestFault' -v $(TESTFLAGS)

conformance: $(SUITE)/node_modules $(REFERENCE)
	PATH="$(CURDIR)/$(CLIENTS_ENV)/bin:$(CURDIR)/$(dir $(REFERENCE)):$$PATH" \
		go test -C $(E2E) $(TIMEOUT) -tags conformance -run TestConformance -v

clients: $(CLIENTS)/node_modules
	$(CLIENTS_PATH) go test -C $(E2E) $(TIMEOUT) -tags clients -run TestClients $(TESTFLAGS)

# The apps' own timers are under test, so this takes five real minutes. CI does not run it.
apps: $(APPS)/node_modules
	go test -C $(E2E) $(TIMEOUT) -tags apps -run TestApps -parallel 8 -v $(TESTFLAGS)

$(CLIENTS)/node_modules $(SUITE)/node_modules: %/node_modules: %/package-lock.json | $(CLIENTS_ENV)
	cd $* && $(CLIENTS_PATH) npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

$(CLIENTS_ENV):
	@command -v micromamba >/dev/null || { \
		echo "This target needs micromamba on the PATH, to install the Python SDK and Node from conda-forge into $@." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge $(subst -,=,$(@F)) python=3.13 nodejs=26.10 || { rm -rf $@; exit 1; }

# Go fuzzes one target at a time. It saves a failing input under testdata/fuzz, where `make test` runs it.
FUZZTIME ?= 30s
fuzz:
	@grep -rHo --include=fuzz_test.go '^func Fuzz[A-Za-z]*' gateway | while read -r file target; do \
		echo "$$target in $${file%/*}"; \
		go test ./$${file%/*} -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5s $(FUZZFLAGS) || exit; \
	done

lint: $(GOLANGCI) $(SQLC) $(TEMPL)
	go mod tidy -diff
	$(SQLC) diff --file store/sqlc.yaml
	$(TEMPL) generate -check -path views
	go vet ./...
	$(GOLANGCI) run
	GOOS=windows go build ./...
	GOOS=darwin go build ./...

generate: $(SQLC) $(TEMPL)
	$(SQLC) generate --file store/sqlc.yaml
	$(TEMPL) generate -path views

bench: build
	go run ./cmd/bench $(BENCHFLAGS) bin/countersign

vendor:
	sh static/refresh.sh

clean:
	rm -rf bin dist .tools $(APPS)/node_modules $(CLIENTS)/node_modules $(SUITE)/node_modules $(PEERS)/node_modules

%/node_modules: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

$(GOLANGCI): PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(SQLC):     PACKAGE := github.com/sqlc-dev/sqlc/cmd/sqlc
$(TEMPL):    PACKAGE := github.com/a-h/templ/cmd/templ
$(REFERENCE): PACKAGE := github.com/modelcontextprotocol/go-sdk/conformance/everything-server
$(GOLANGCI) $(SQLC) $(TEMPL) $(REFERENCE):
	GOBIN="$(CURDIR)/$(@D)" go install $(PACKAGE)@$(notdir $(@D))
