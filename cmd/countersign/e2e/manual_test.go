package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check the manual: its links resolve, its YAML applies, and its commands run.

// manualPages returns the paths of the README and of every page under docs/.
func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob(filepath.Join(moduleRoot, "docs", "*.md"))
	assert.NoError(t, err)
	for i, page := range pages {
		pages[i] = "docs/" + filepath.Base(page)
	}
	return append(pages, "README.md")
}

func TestTheManualsLinksResolve(t *testing.T) {
	t.Parallel()
	link, heading := regexp.MustCompile(`\]\(([^):]+)\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	code, punctuation := regexp.MustCompile("`[^`\n]*`"), regexp.MustCompile(`[^\pL\pN _-]`)
	prose := func(page string) string { return fenced.ReplaceAllString(manualPage(t, page), "") }
	hasHeading := func(page, anchor string) bool {
		return slices.ContainsFunc(heading.FindAllStringSubmatch(prose(page), -1), func(title []string) bool {
			return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
		})
	}
	for _, page := range manualPages(t) {
		if page != "README.md" && page != "docs/conformance.md" && !strings.Contains(prose("README.md"), "("+page+")") {
			t.Errorf("the README does not lead to %s", page)
		}
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(prose(page), ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(filepath.Join(moduleRoot, target)); err != nil {
				t.Errorf("%s: no file for %s", page, match[1])
			} else if anchor != "" && !hasHeading(target, anchor) {
				t.Errorf("%s: no heading for %s", page, match[1])
			}
		}
	}
}

// A reader is somebody who follows the manual. They have the office that its examples assume,
// and stand-ins on loopback for every host that the examples name.
type reader struct {
	*office
	// noDatabase hangs up on whoever connects.
	noDatabase net.Listener
}

func newReader(t *testing.T) *reader {
	t.Helper()
	r := &reader{office: &office{install(t), newBank(t)}}
	for _, name := range []string{"refund", "list_payments", "get_contact", "close_task", "merge_pull_request"} {
		r.bank.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","properties":{` +
			`"amount":{"type":"integer"},"send_receipt":{"type":"boolean"},"project_id":{"type":"string"}}}`)}, r.bank.run)
	}
	var err error
	r.noDatabase, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	t.Cleanup(func() { _ = r.noDatabase.Close() })
	go func() {
		for {
			conn, err := r.noDatabase.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()

	// npx -y PACKAGE runs the pinned copy, and fetches nothing.
	node, peers := npmPeer(t, "node_modules")
	npx := fmt.Sprintf("#!/bin/sh\npackage=$2; shift 2\nexec '%s' '%s'/$package/dist/index.js \"$@\"\n", node, peers)
	assert.NoError(t, os.Chmod(r.write("npx", npx), 0o700))
	assert.NoError(t, os.Mkdir(filepath.Join(r.home, "sandbox"), 0o700))
	path := strings.Join([]string{r.home, filepath.Dir(r.binary), os.Getenv("PATH")}, ":")
	r.env = append(r.env, "BANK_SECRET="+bankSecret, "PATH="+path)
	r.apply(r.yaml("groups: [finance]", "groups: [finance, directors]"))
	return r
}

var (
	// exampleHost matches a URL's start. Its groups are the key "url:" if it is there, the scheme and the host.
	exampleHost = regexp.MustCompile(`(url: "?)?\b(\w+)://([^/\s"]+)`)
	// exampleSecret matches a variable, such as ${TOKEN}.
	exampleSecret = regexp.MustCompile(`"?\$\{(\w+)\}`)
)

// localize points an example at the stand-ins, and gives its variables values.
func (r *reader) localize(example string) string {
	for _, match := range exampleSecret.FindAllStringSubmatch(example, -1) {
		value := strings.Repeat("0a", 16) // PagerDuty's keys have this form
		if strings.Contains(example, "url: "+match[0]) {
			value = r.bank.url()
		}
		r.env = append(r.env, match[1]+"="+value)
	}
	example = strings.ReplaceAll(example, " /srv/", " "+r.home+"/")
	server := r.bank.url()
	if strings.Contains(example, " oauth:") {
		server = strings.TrimSuffix(r.newGuardedBank().endpoint, "/mcp")
	}
	return exampleHost.ReplaceAllStringFunc(example, func(found string) string {
		match := exampleHost.FindStringSubmatch(found)
		switch {
		case match[2] == "smtp" || match[2] == "postgres":
			return match[1] + match[2] + "://" + r.noDatabase.Addr().String()
		case match[1] != "":
			return match[1] + server
		default:
			return match[2] + "://" + r.bank.address + "/" + match[3]
		}
	})
}

func TestTheManualsYAMLApplies(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		for _, block := range codeBlocks(t, page, "yaml") {
			t.Run(page, func(t *testing.T) {
				t.Parallel()
				r := newReader(t)
				if strings.HasPrefix(block, "tools:") { // the keys of one server
					indented := strings.ReplaceAll(block, "\n", "\n    ")
					block = "servers:\n  - name: crm\n    url: https://crm.example.com/mcp\n    " + indented
				}
				assert.Contains(t, r.run("apply", r.write("example.yaml", r.localize(block))), "Made ")
			})
		}
	}
}

var (
	// ourCommand finds the program where a command may start: not as the name of a user, a service or a client's entry.
	ourCommand = regexp.MustCompile(
		`(?m)^ *(?:\$ )?(?:sudo -u countersign (?:-i |env -C \S+ )?|bin/)?((?:export \w+=\$\()?countersign .*?)(?: +#.*)?$`,
	)
	namedFile = regexp.MustCompile(`^# (\S+\.yaml)\n`)
)

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		script := strings.ReplaceAll(strings.Join(codeBlocks(t, page, "sh", "console"), ""), "\\\n", "")
		commands := ourCommand.FindAllStringSubmatch(script, -1)
		if len(commands) == 0 {
			continue
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			if guides[page] != nil {
				followGuide(t, page)
				return
			}
			r := newReader(t)
			r.write("gate.yaml", r.yaml())
			for _, block := range codeBlocks(t, page, "yaml") {
				if name := namedFile.FindStringSubmatch(block); name != nil {
					r.write(name[1], r.localize(block))
				}
			}
			for _, command := range commands {
				r.follow(r.prepare(r.localize(command[1])))
			}
		})
	}
}

// prepare sets up what a command assumes, and fills in its example values.
func (r *reader) prepare(command string) string {
	r.t.Helper()
	switch {
	case strings.Contains(command, "--tenant acme"):
		r.run("apply", r.write("acme.yaml", "tenant: acme\nusers: [{email: acme@example.com, role: admin}]"))
	case strings.Contains(command, "--against old/"):
		assert.NoError(r.t, os.Mkdir(filepath.Join(r.home, "old"), 0o700))
		r.write("old/countersign.yaml", string(assert.Must(os.ReadFile(filepath.Join(r.home, "countersign.yaml")))))
	case strings.Contains(command, ".ts.net"):
		// A public URL is never dialled and can have no path, so it gets no stand-in.
		return strings.Replace(command, r.bank.address+"/", "", 1)
	case strings.Contains(command, "5f0c…"):
		r.bank.offer("transfer", mcp.ToolAnnotations{})
		report := r.run("apply", filepath.Join(r.home, "countersign.yaml"), "--refresh")
		return strings.Replace(command, "--accept 5f0c…", regexp.MustCompile(`--accept \w+`).FindString(report), 1)
	case strings.Contains(command, "audit archive"):
		return strings.Replace(command, "2026-01-01", "2999-01-01", 1) // The reader's log began today.
	case strings.Contains(command, "con_…"):
		r.serve()
		r.enrol(controller).approve(r.agent("support-bot").call("refund", `{"amount":25}`).is("pending"), "once").accepted()
		r.process.stop()
		return strings.Replace(command, "con_…", r.log("--ledger").column("consentId"), 1)
	}
	return strings.NewReplacer("--after 204", "--after 2", "-listen 9464", "-listen 0").Replace(command)
}

// shell runs one line in a shell, in the reader's home.
func (r *reader) shell(line string) exit {
	r.t.Helper()
	shell := *r.installation
	shell.binary = need(r.t, "a POSIX shell", "sh")
	return shell.try("-ec", `cd "$0"; `+line, r.home)
}

// follow runs one line of the manual, which must succeed.
func (r *reader) follow(command string) {
	r.t.Helper()
	if flags, serves := strings.CutPrefix(command, "countersign serve"); serves {
		r.serve(append(strings.Fields(flags), "--listen", "0")...)
		r.process.await(`(/setup/)`)
		r.process.stop()
		return
	}
	// With export in front, a failure would go unseen.
	ended := r.shell(strings.TrimPrefix(command, "export "))
	if strings.Contains(command, "postgres://") { // `make postgres` has one that answers
		assert.Contains(r.t, ended.stderr, "database countersign on 127.0.0.1")
	} else if ended.code != 0 {
		r.t.Fatalf("%s: exit %d\n%s", command, ended.code, ended.stderr)
	}
}
