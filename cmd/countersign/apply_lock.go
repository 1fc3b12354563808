package main

import (
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/admin/lock"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file holds apply to the lock beside its file, so that the tools which run are the ones that check has seen.

// lockBeside returns the lock of a file or a folder. One that does not exist has no entries.
func lockBeside(file *manifest.File) (*lock.Lock, error) {
	if file.Folder == "" { // It is standard input.
		return &lock.Lock{}, nil
	}
	return lock.Read(file.Folder)
}

// objectionOf returns a Proposal.ObjectToPin that refuses tools which differ from the lock's.
func objectionOf(locked *lock.Lock, file *manifest.File) func(*config.Server) string {
	return func(server *config.Server) string {
		differences := locked.Disagreement(server)
		if differences == "" {
			return ""
		}
		return fmt.Sprintf("its tools differ from those in %s: %s; run countersign lock %s, and check it again",
			locked.Path, differences, file.Name())
	}
}

// lockWarnings names the file's servers whose pinned tools check has not seen. They do not stop apply, since the file
// may be an urgent change that has nothing to do with them.
func lockWarnings(locked *lock.Lock, file *manifest.File, tenant *snapshot.Snapshot) (warnings []config.Problem) {
	for _, server := range tenant.Servers {
		at := config.Path{"servers", server.Name}
		if !locked.Exists || !file.Lists(at) || server.AwaitsTools() {
			continue
		}
		entry, differences := locked.Current(server), locked.Disagreement(server)
		switch {
		case entry != nil && entry.AwaitsSignIn:
			message := locked.Path + " does not have its tools yet: run countersign lock with --pinned"
			warnings = append(warnings, config.Problem{At: at, Message: message})
		case entry == nil:
			message := locked.Path + " has no entry for it at this address, so check has not seen its tools"
			warnings = append(warnings, config.Problem{At: at, Message: message})
		case differences != "":
			message := "its pinned tools differ from those in " + locked.Path + ": " + differences
			warnings = append(warnings, config.Problem{At: at, Message: message})
		}
	}
	return warnings
}
