package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file measures apply and the console in a large company.

// A company is the size of an installation. It has one agent for each person.
type company struct{ people, servers int }

const (
	companyGroups   = 20
	companyPolicies = 40
	companyTools    = 30
)

var (
	givenNames  = []string{"Ana", "José", "Mei", "Jürgen", "Priya", "Søren", "Amara", "Siobhán", "Kenji", "Łucja"}
	familyNames = []string{"Núñez", "Chen", "Müller", "O’Brien", "Patel", "Okafor", "Smith", "Kowalska", "Haddad"}
)

func (company) group(i int) string    { return fmt.Sprint("team-", i%companyGroups) }
func (c company) server(i int) string { return fmt.Sprintf("server-%03d", i%c.servers) }
func (company) email(i int) string    { return fmt.Sprintf("person-%d@example.com", i) }

// yaml returns the company's configuration. Every server is the stub, under another name.
func (c company) yaml(stubURL string) string {
	var file strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&file, format+"\n", args...) }
	line("groups:")
	for i := range companyGroups {
		var scopes []string
		for server := i; server < max(c.servers, companyGroups); server += companyGroups {
			scopes = append(scopes, strconv.Quote(c.server(server)+":*"))
		}
		line(`  - {name: %s, scopes: [%s]}`, c.group(i), strings.Join(scopes, ", "))
	}
	line("users:\n  - {email: %s, role: admin}", approver)
	for i := range c.people {
		name := givenNames[i%len(givenNames)] + " " + familyNames[i%len(familyNames)]
		line(`  - {email: %s, name: %s, role: employee, groups: [%s, %s], scopes: ["%s:read"], disabled: %t}`,
			c.email(i), name, c.group(i), c.group(i+1+i/companyGroups%7), c.server(i*7), i%50 == 49)
	}
	line("agents:")
	for i := range c.people {
		// A third hold every scope of their user, and the others name some servers.
		scopes := fmt.Sprintf(`"%s:*", "%s:read", "%s:write"`, c.server(i), c.server(i*7), c.server(i/3))
		if i%3 == 0 {
			scopes = `"*"`
		}
		line(`  - {name: agent-%d, user: %s, scopes: [%s]}`, i, c.email(i), scopes)
	}
	line("servers:")
	for i := range c.servers {
		line(`  - {name: %s, url: %q, approvers: ["group:%s"],`, c.server(i), stubURL, c.group(i))
		line(`     tools: {echo: {risk: low}, "tool_000*": {risk: medium}, "tool_0029*": {risk: critical}}}`)
	}
	line("guardrails:")
	line("  - {name: no secrets, stage: before, action: block, detect: [secrets]}")
	line("  - {name: hide salaries, stage: after, action: mask, fields: [salary], pattern: 'EMP-[0-9]+'}")
	line("policies:")
	for i := range companyPolicies {
		tool := otherTool(1 + i%(companyTools-1))
		terms := []string{
			fmt.Sprintf(`server: %s, confirmation: confirmation_required, approvers: [requester]`, c.server(i)),
			fmt.Sprintf(`tools: [%s], confirmation: four_eyes_required, approvers: ["group:%s"]`, tool, c.group(i)),
			fmt.Sprintf(`server: %s, when: "size(args.text) > 100", confirmation: step_up_auth_required, `+
				`approvers: [%s, %s], backups: ["group:%s"], escalate_after: 2h`,
				c.server(i), c.email(i%c.people), c.email((i+1)%c.people), c.group(i)),
			fmt.Sprintf(`tools: [%s], when: "'%s' in requester.groups", confirmation: admin_approval_required`,
				tool, c.group(i)),
		}
		line("  - {name: policy %d, %s}", i, terms[i%len(terms)])
	}
	return file.String()
}

// company times apply for a large company, and then one page of each kind and the policy form's preview.
func (b *bench) company(ctx context.Context) error {
	in := &installation{binary: b.binary, dir: filepath.Join(b.scratch, "company")}
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return err
	}
	stub, err := startPeer(ctx, stubRole, strconv.Itoa(companyTools))
	if err != nil {
		return err
	}
	in.stub = stub
	defer in.stop()

	size := company{people: b.people, servers: b.servers}
	fmt.Printf("\n%d people, %[1]d agents, %d servers of %d tools, %d groups and %d policies\n",
		size.people, size.servers, companyTools, companyGroups, companyPolicies)
	file := filepath.Join(in.dir, "countersign.yaml")
	if err := os.WriteFile(file, []byte(size.yaml(stub.url)), 0o600); err != nil {
		return err
	}
	for _, what := range []string{"apply to an empty folder", "apply with no change"} {
		apply := in.command(ctx, "apply", file)
		output, err := apply.CombinedOutput()
		if err != nil {
			return fmt.Errorf("countersign apply: %w\n%s", err, output)
		}
		fmt.Printf("%s: %.2f s of CPU\n", what, (apply.ProcessState.UserTime() + apply.ProcessState.SystemTime()).Seconds())
	}

	if err := in.serve(ctx); err != nil {
		return err
	}
	admin, err := in.enrol(ctx)
	if err != nil {
		return err
	}
	loads, failed := admin.walkCompany(ctx, in.gateway.pid)
	slices.SortFunc(loads, func(a, b companyLoad) int { return cmp.Compare(b.median, a.median) })
	fmt.Printf("In ms, slowest first\n%8s %8s %9s %8s\n", "median", "CPU", "first CPU", "KiB")
	for _, load := range loads {
		fmt.Printf("%8.0f %8.0f %9.0f %8d  %.90s\n",
			milliseconds(load.median), milliseconds(load.cpu), milliseconds(load.first), load.bytes>>10, load.name)
	}
	memory, err := mebibytes(in.gateway.pid, peak)
	fmt.Printf("peak memory: %.0f MiB\n", memory)
	return errors.Join(failed, err)
}

// A companyLoad is what one page costs.
type companyLoad struct {
	name string
	// median is how long a load takes.
	median time.Duration
	// first and cpu are the gateway's processor time for the first load, and for each later one.
	first, cpu time.Duration
	bytes      int
}

// companyParticulars are the parts in which links to one kind of page differ.
var companyParticulars = regexp.MustCompile(`\b[a-z]+_\w{12,}|\d+|&.*|=.*`)

// walkCompany follows the console's links, and sends the forms that only draw themselves again.
func (p *person) walkCompany(ctx context.Context, pid int) (loads []companyLoad, failed error) {
	measure := func(name, path string, form url.Values) string {
		load, page, err := p.timeCompanyPage(ctx, path, form, pid)
		failed = errors.Join(failed, err) // the other pages' times are still worth having
		load.name = name
		if err == nil {
			loads = append(loads, load)
		}
		return page
	}
	paths := []string{"/", "/people?q=jose+nunez", "/people?state=not_enrolled", "/agents?state=no_tools"}
	seen := map[string]bool{}
	for i := 0; i < len(paths); i++ { // The list grows as links are found.
		kind := companyParticulars.ReplaceAllString(paths[i], "*")
		if seen[kind] {
			continue
		}
		seen[kind] = true
		for _, link := range pageLink.FindAllStringSubmatch(measure(paths[i], paths[i], nil), -1) {
			paths = append(paths, html.UnescapeString(link[1]))
		}
	}
	for name, server := range map[string]string{"one server": "server-001", "every server": ""} {
		measure("the preview of a policy for "+name, "/policies/_new", url.Values{
			"do": {"update"}, "name": {"new"}, "server": {server},
			"confirmation": {"four_eyes_required"}, "approvers": {"group:team-1"},
		})
	}
	return loads, failed
}

// timeCompanyPage gets a page, or posts a form to it, several times.
func (p *person) timeCompanyPage(
	ctx context.Context, path string, form url.Values, pid int,
) (load companyLoad, page string, err error) {
	const repeats = 5
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	times := make([]time.Duration, 1+repeats)
	began := cpuTime(pid)
	for i := range times {
		sent := time.Now()
		page, err = p.read(ctx, path, form, http.StatusOK)
		if err != nil {
			return load, "", err
		}
		times[i] = time.Since(sent)
		if i == 0 {
			load.first = cpuTime(pid) - began
		}
	}
	load.cpu = (cpuTime(pid) - began - load.first) / repeats
	load.median = median(times)
	load.bytes = len(page)
	return load, page, nil
}
