package lock

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file brings a lock up to date with the servers that a file names.

// A Verb says what became of one entry.
type Verb string

// The verbs.
const (
	Added     Verb = "added"
	Updated   Verb = "updated"
	Unchanged Verb = "same"
	Removed   Verb = "removed"
	// Kept is for an entry of a server that the file does not name, and that another file of its folder may.
	Kept Verb = "kept"
	// Skipped is for a server behind OAuth, and Failed for any other that was not read. Neither loses its tools.
	Skipped Verb = "skipped"
	Failed  Verb = "failed"
)

// A Change is what Update did about one server.
type Change struct {
	Server string
	Verb   Verb
	// Tools is how many the entry has now.
	Tools int
	// Differences are set if it is Updated. There are none if only its address has changed.
	Differences []admin.Difference
	// Problem is set if it has Failed.
	Problem config.Problem
}

// Update reads the servers that a file names into the lock, and does not write it. A server that cannot be read keeps
// its entry. If the file's list of servers has mistakes, the error is a manifest.Mistakes.
//
// Installed may be nil. A server that it has at the same address is not asked: its pinned tools are taken.
func (l *Lock) Update(
	ctx context.Context, file *manifest.File, reader *admin.ServerReader, installed *snapshot.Snapshot,
) ([]Change, error) {
	offline := file.Offline()
	written, problems, err := serversOf(offline)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(problems, preventsReading) {
		return nil, manifest.Mistakes(offline.Explain(problems))
	}
	// What is wrong now and was not before is a variable that is not set, or a secret that only an installation has.
	live, problems, err := serversOf(file)
	if err != nil {
		return nil, err
	}

	changes := map[string]Change{}
	var unread []*config.Server
	for _, server := range written {
		isOwn := func(p config.Problem) bool { return preventsReading(p) && len(p.At) > 1 && p.At[1] == server.Name }
		pinned := pinnedAtSameAddress(installed, server)
		mistake := slices.IndexFunc(problems, isOwn)
		switch {
		case pinned != nil && pinned.AwaitsTools():
			changes[server.Name] = l.skip(server)
		case pinned != nil:
			changes[server.Name] = l.put(pinned, pinned.Catalog.Pinned)
		case server.UsesOAuth():
			changes[server.Name] = l.skip(server)
		case mistake >= 0:
			changes[server.Name] = Change{Server: server.Name, Verb: Failed, Problem: problems[mistake]}
		default:
			unread = append(unread, config.Find(live, server.Name))
		}
	}
	listings, failures := reader.Read(ctx, unread)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i, server := range unread {
		switch {
		case errors.Is(failures[i], admin.ErrNeedsSignIn):
			changes[server.Name] = l.skip(server)
		case failures[i] != nil:
			changes[server.Name] = failure(server, failures[i])
		default:
			changes[server.Name] = l.put(server, listings[i])
		}
	}
	for name, entry := range l.Servers {
		switch {
		case config.Find(written, name) != nil:
		case file.IsFolder:
			delete(l.Servers, name)
			changes[name] = Change{Server: name, Verb: Removed}
		default:
			changes[name] = Change{Server: name, Verb: Kept, Tools: len(entry.Tools)}
		}
	}

	var sorted []Change
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		sorted = append(sorted, changes[name])
	}
	return sorted, nil
}

// serversOf returns the servers of a file, and all of the file's problems that do not depend on their tools.
func serversOf(file *manifest.File) ([]*config.Server, admin.Problems, error) {
	tenant, err := admin.Rehearse(admin.EmptyTenant(file.Tenant), func(draft *admin.Draft) []*config.Server {
		file.Edit(false)(draft)
		return draft.Servers
	})
	problems, invalid := errors.AsType[admin.Problems](err)
	if err != nil && !invalid {
		return nil, nil, err
	}
	return tenant.Servers, problems, nil
}

// preventsReading reports whether a problem puts in doubt which servers there are, or how one is reached.
func preventsReading(p config.Problem) bool {
	return len(p.At) == 1 || p.At[0] == "servers" && p.At.Field() != "approvers" && p.At.Field() != "notify"
}

// pinnedAtSameAddress returns the installation's server of the same name and address, or nil.
func pinnedAtSameAddress(installed *snapshot.Snapshot, server *config.Server) *config.Server {
	if installed == nil {
		return nil
	}
	pinned := config.Find(installed.Servers, server.Name)
	if pinned == nil || addressOf(pinned) != addressOf(server) {
		return nil
	}
	return pinned
}

// put replaces a server's entry.
func (l *Lock) put(server *config.Server, listing config.Listing) Change {
	entry, err := newEntry(server, listing)
	if err != nil {
		return failure(server, err)
	}
	old := l.Servers[server.Name]
	l.Servers[server.Name] = entry
	change := Change{Server: server.Name, Verb: Added, Tools: len(entry.Tools)}
	if old == nil || old.AwaitsSignIn {
		return change
	}
	change.Verb = Updated
	change.Differences = old.differencesTo(entry)
	if len(change.Differences) == 0 && old.Address == entry.Address {
		change.Verb = Unchanged
	}
	return change
}

// skip keeps the entry of a server behind OAuth. If it has none for its address, it gets one without tools, so that
// the file can be checked and applied before anybody has connected the server.
func (l *Lock) skip(server *config.Server) Change {
	if l.Current(server) == nil {
		l.Servers[server.Name] = &Entry{Address: addressOf(server), AwaitsSignIn: true}
	}
	return Change{Server: server.Name, Verb: Skipped, Tools: len(l.Servers[server.Name].Tools)}
}

func failure(server *config.Server, err error) Change {
	return Change{Server: server.Name, Verb: Failed, Problem: admin.UnreadableProblem(server, err)}
}
