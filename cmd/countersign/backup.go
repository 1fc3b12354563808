package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

type backupCommand struct {
	File string `arg:"" type:"path" help:"The file to write. It must not exist."`
}

func (c *backupCommand) Run(ctx context.Context, g *globals) error {
	if c.File == "-" {
		return errors.New("a backup cannot go to standard output: name a file")
	}
	return g.withExisting(ctx, func(in *installation) error {
		if err := in.admin.Backup(ctx, operator(""), c.File); err != nil {
			return err
		}
		_, err := fmt.Fprintf(g.stdout, "Wrote %s. It holds the key too, so guard it like the data folder.\n", c.File)
		return err
	})
}

type restoreCommand struct {
	File string `arg:"" type:"path" help:"A file that backup wrote."`
}

func (c *restoreCommand) Run(ctx context.Context, g *globals) error {
	return g.whileStopped(func(at store.Place) error {
		replaced, err := store.Restore(ctx, c.File, at, clock, func(db *store.Store) error {
			return admin.New(db, snapshot.NewCache(db), nil).Restored(ctx, operator(""))
		})
		if replaced != "" {
			fmt.Fprintf(g.stdout, "What the data folder held is now in %s.\n", replaced)
		}
		if err == nil {
			_, err = fmt.Fprintln(g.stdout, "Restored. Open requests, grants, browser sessions and one-time links have ended.\n"+
				"The configuration is as it was at the backup: revoke again any token or person that was removed since.")
		}
		return err
	})
}

type moveCommand struct{}

func (*moveCommand) Run(ctx context.Context, g *globals) error {
	return g.whileStopped(func(at store.Place) error {
		if at.Postgres == "" {
			return errors.New("say where to with --database postgres://…")
		}
		moved, err := store.Move(ctx, at, clock)
		if err == nil {
			_, err = fmt.Fprintf(g.stdout, "Moved. From now on, give every command --database, and every replica a copy of %s.\n"+
				"The old database is in %s.\n", store.KeyFile, moved)
		}
		return err
	})
}

// whileStopped runs a job that replaces the data folder's database.
func (g *globals) whileStopped(job func(store.Place) error) error {
	at, err := g.place()
	if err != nil {
		return err
	}
	unlock, err := lockFolder(at.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	return job(at)
}
