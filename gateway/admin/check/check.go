// Package check judges a configuration file without an installation, a server or a secret. It has no rules of its
// own: it validates as apply does, tries calls as the gateway does, and compares as the second-admin rule does.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/admin/lock"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// A Subject is a file or a folder, with its lock.
type Subject struct {
	File *manifest.File
	Lock *lock.Lock
}

// Open reads a file or a folder, and the lock beside it, which may be missing.
func Open(path string) (*Subject, error) {
	file, err := manifest.Read(path, nil)
	if err != nil {
		return nil, err
	}
	locked, err := lock.Read(file.Folder)
	if err != nil {
		return nil, err
	}
	return &Subject{File: file.Offline(), Lock: locked}, nil
}

// A Report is what Check found in a file that has no mistakes.
type Report struct {
	// Tenant is what the file describes, with stand-ins for its secrets and for the people whom sign-on brings.
	Tenant *snapshot.Snapshot
	// Results has one entry for each test, in the order of the file.
	Results []Result
	// Warnings are about settings and tests that are valid, and yet unlikely to be what was meant.
	Warnings []config.Problem
}

// Check validates the file and runs its tests. If it has mistakes, the error is a manifest.Mistakes.
func (s *Subject) Check(ctx context.Context, now time.Time) (*Report, error) {
	report := &Report{}
	draft, err := admin.Rehearse(admin.EmptyTenant(s.File.Tenant), func(draft *admin.Draft) []*config.Server {
		s.File.Edit(false)(draft)
		unread := attachTools(draft.Servers, s.Lock)
		report.Warnings = s.checkLock(draft)
		return unread
	})
	problems, invalid := errors.AsType[admin.Problems](err)
	if err != nil && !invalid {
		return nil, err
	}
	tests := s.File.Tests()
	if invalid {
		return nil, s.mistakes(problems)
	}

	draft.Users = append(draft.Users, signOnStandIns(draft)...)
	report.Tenant = snapshot.Unsaved(draft)
	run := newTestRun(s.File, report.Tenant, now)
	for _, test := range tests {
		if err := run.add(ctx, test); err != nil {
			return nil, fmt.Errorf("%s: %w", s.File.Locate(test.At), err)
		}
	}
	if mistakes := s.mistakes(run.mistakes); len(mistakes) > 0 {
		return nil, mistakes
	}
	report.Results = run.results
	report.Warnings = slices.Concat(report.Warnings, impact.ReviewWhole(report.Tenant, now), impact.Gather(run.warnings))
	return report, nil
}

// mistakes words some problems, together with the mistakes in the form of the file.
func (s *Subject) mistakes(problems []config.Problem) manifest.Mistakes {
	lines := s.File.Explain(problems)
	namesSomebody := func(p config.Problem) bool {
		return slices.Contains([]string{"agent", "approvers", "backups", "notify", "user"}, p.At.Field())
	}
	if slices.ContainsFunc(problems, namesSomebody) {
		lines[len(lines)-1] += "\nIf a person, group, agent or channel exists only in the installation, " +
			"list it under the key assume."
	}
	return lines
}

// attachTools gives each server the tools that the lock has under its name, and returns the servers that get none.
func attachTools(servers []*config.Server, locked *lock.Lock) (unread []*config.Server) {
	for _, server := range servers {
		entry := locked.Servers[server.Name]
		if entry != nil && !entry.AwaitsSignIn {
			server.Catalog = config.Catalog{Pinned: entry.Listing()}
			continue
		}
		unread = append(unread, server)
		if entry != nil && !server.UsesOAuth() {
			server.OAuth.Connect = config.PerUser // as apply does for a server that asks for a sign-in
		}
	}
	return unread
}

// checkLock refuses the servers that the lock does not describe, and returns warnings about those without tools.
func (s *Subject) checkLock(draft *admin.Draft) (warnings []config.Problem) {
	advice := "run countersign lock " + s.File.Name()
	if !s.Lock.Exists && len(draft.Servers) > 0 {
		// No file has the key lock, so the message names the whole folder and not one of its files.
		draft.Refuse(config.Path{"lock"}, "there is no %s, so the servers' tools are not known: %s",
			s.Lock.Path, advice)
		return nil
	}
	for _, server := range draft.Servers {
		at := config.Path{"servers", server.Name}
		entry := s.Lock.Current(server)
		switch {
		case s.Lock.Servers[server.Name] == nil:
			draft.Refuse(at, "it is not in %s: %s", s.Lock.Path, advice)
		case entry == nil:
			draft.Refuse(at, "%s is out of date, since it was made for another url or command: %s", s.Lock.Path, advice)
		case entry.AwaitsSignIn:
			warnings = append(warnings, config.Problem{
				At: at, Message: "its tools are not checked. Once an admin has connected it, " + advice + " --pinned",
			})
		}
	}
	return warnings
}
