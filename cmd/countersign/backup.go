package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file holds the commands that copy or replace the whole database: backup, restore and move.

// backupCommand writes the database and its key to one file.
type backupCommand struct {
	File       string `arg:"" type:"path" help:"The file to write. It must not exist."`
	WithoutKey bool   `help:"Leave the key out. Restoring then needs a copy of it."`
}

func (c *backupCommand) Run(ctx context.Context, g *globals) error {
	if c.File == "-" {
		return errors.New("a backup cannot go to standard output: name a file")
	}
	return g.withExisting(ctx, func(in *installation) error {
		if err := in.admin.Backup(ctx, operator(""), c.File, !c.WithoutKey); err != nil {
			return err
		}
		if c.WithoutKey {
			_, err := fmt.Fprintf(g.stdout, keylessBackupNote, c.File, in.db.Keys.Fingerprint(), store.KeyFile)
			return err
		}
		_, err := fmt.Fprintf(g.stdout, "Wrote %s. It holds the key too, so guard it like the data folder.\n", c.File)
		return err
	})
}

const keylessBackupNote = `Wrote %s, without the key.
It cannot be restored without the key whose fingerprint is %s, so keep a copy of %s somewhere else.
It still shows the log, people's addresses and the hashes of their passwords to whoever reads it.
`

// restoreCommand puts a backup in place of the installation's data.
type restoreCommand struct {
	File     string `arg:"" type:"path" help:"A file that backup wrote."`
	Replaces string `placeholder:"FOLDER|URL" help:"The replaced data, if it is not in the data folder."`
	Key      string `type:"path" placeholder:"FILE" help:"A keyless backup's key, if it is not in the data folder."`
}

func (c *restoreCommand) Run(ctx context.Context, g *globals) error {
	key, err := readKeyFlag("--key", c.Key)
	if err != nil {
		return err
	}
	return g.whileStopped(func(at store.Location) error {
		var report []admin.RestoredTenant
		keys := restoredKeys{before: fingerprintIn(at.Dir)}
		setAside, err := store.RestoreWithKey(ctx, c.File, key, at, clock, func(backup *store.Store) (err error) {
			keys.backup = backup.Keys.Fingerprint()
			report, err = c.prepare(ctx, backup, at)
			keys.now = backup.Keys.Fingerprint()
			return err
		})
		if setAside != "" {
			fmt.Fprintf(g.stdout, "What the data folder held is now in %s.\n", setAside)
		}
		if errors.Is(err, store.ErrKeyMissing) {
			return fmt.Errorf("%w: name that key's file with --key", err)
		}
		if err != nil {
			return err
		}
		keys.inFile = fingerprintIn(at.Dir)
		_, err = io.WriteString(g.stdout, visible(describeRestore(report)+keys.describe(at.Dir)))
		return err
	})
}

// prepare changes the backup before it is put in place, so that what has been stopped since stays stopped.
// For that it reads the data that is being replaced. Losing that data is a usual reason for a restore, so it is an
// error only if --replaces names data that cannot be read.
func (c *restoreCommand) prepare(
	ctx context.Context, backup *store.Store, at store.Location,
) ([]admin.RestoredTenant, error) {
	named := strings.TrimSpace(c.Replaces)
	place := store.Location{Dir: at.Dir}
	if strings.Contains(named, "://") {
		place = store.Location{Dir: at.Dir, Postgres: named}
	} else if named != "" {
		place = store.Location{Dir: kong.ExpandPath(named)}
	}
	replaced, openErr := backup.OpenPrevious(ctx, place)
	if openErr != nil && named != "" {
		return nil, fmt.Errorf("--replaces: %w", openErr)
	}
	if openErr == nil {
		defer replaced.Close()
	}
	return admin.New(backup, snapshot.NewCache(backup), nil).RestoreOver(ctx, operator(""), replaced, openErr)
}

// describeRestore says what a restore has ended or kept stopped, and what the operator must still do.
func describeRestore(report []admin.RestoredTenant) string {
	var text strings.Builder
	text.WriteString("Restored. Open requests, grants, browser sessions, " +
		"OAuth authorizations and one-time links have ended.\n")
	stopped, unchecked := false, false
	for _, tenant := range report {
		if len(tenant.KeptStopped) > 0 {
			stopped = true
			fmt.Fprintf(&text, "Kept stopped in tenant %s:\n  %s\n", tenant.Name, strings.Join(tenant.KeptStopped, "\n  "))
		}
		if tenant.Unchecked != "" {
			unchecked = true
			fmt.Fprintf(&text, "Could not check what tenant %s has stopped since the backup: %s.\n",
				tenant.Name, tenant.Unchecked)
		}
	}
	if stopped {
		text.WriteString("Give anybody who has no way left to sign in a new link with `countersign user invite`.\n")
	}
	if unchecked {
		text.WriteString("Before you serve, stop again any person, agent, token, passkey or client " +
			"that was stopped since.\n" +
			"If newer data is somewhere else, restore again and name it with --replaces.\n")
	}
	if !stopped && !unchecked {
		text.WriteString("No person, agent, token, passkey or client had been stopped since the backup.\n")
	}
	text.WriteString("Roles, groups, scopes, servers and policies are as they were at the backup.\n")
	return text.String()
}

// restoredKeys are the fingerprints of the keys that a restore has met.
type restoredKeys struct {
	// before is that of the data folder's key, or "" if it had none.
	before      string
	backup, now string
	// inFile is that of the data folder's key file afterwards.
	inFile string
}

// describe says what has become of the key. It is empty if there was only one.
func (k restoredKeys) describe(dir string) string {
	var text string
	switch {
	case k.now != k.backup:
		text = fmt.Sprintf("The backup's key %s has been rotated since, so its data now has the later key %s.\n",
			k.backup, k.now)
	case k.before != "" && k.before != k.now:
		text = fmt.Sprintf("The key is now the backup's, %s, and no longer %s. Give every replica that key.\n"+
			"If the backup's key has been rotated since, run `countersign key rotate` before you serve.\n",
			k.now, k.before)
	}
	if k.inFile != k.now {
		text += fmt.Sprintf("%s cannot be replaced. Put the key from %s in it: this folder works meanwhile.\n",
			filepath.Join(dir, store.KeyFile), store.NewKeyPath(dir, k.now))
	}
	return text
}

// moveCommand moves an installation from SQLite to PostgreSQL.
type moveCommand struct{}

func (*moveCommand) Run(ctx context.Context, g *globals) error {
	return g.whileStopped(func(at store.Location) error {
		if at.Postgres == "" {
			return errors.New("say where to with --database postgres://…")
		}
		moved, err := store.Move(ctx, at, clock)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(g.stdout,
			"Moved. From now on, give every command --database, and every replica a copy of %s.\n"+
				"The old database is in %s.\n", store.KeyFile, moved)
		return err
	})
}

// whileStopped runs a job that replaces the database. It fails if the data folder is being served.
func (g *globals) whileStopped(job func(store.Location) error) error {
	at, err := g.location()
	if err != nil {
		return err
	}
	at, unlock, err := store.LockFolder(at)
	if err != nil {
		return err
	}
	defer unlock()
	return job(at)
}
