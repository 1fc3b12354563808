package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file holds the commands for the encryption key.

type keyCommands struct {
	Rotate      keyRotateCommand      `cmd:"" help:"Replace the key, and encrypt all data again. Stop every serve first."`
	Fingerprint keyFingerprintCommand `cmd:"" help:"Print the fingerprint by which messages name a key."`
}

// keyRotateCommand replaces the installation's key.
//
//nolint:lll // a struct tag cannot be wrapped
type keyRotateCommand struct {
	NewKey         string `type:"path" placeholder:"FILE" help:"Take the new key from this file, instead of making one. A read-only key file needs this."`
	KeepUnreadable bool   `help:"Go on although some stored values cannot be decrypted, and leave those as they are."`
}

func (c *keyRotateCommand) Run(ctx context.Context, g *globals) error {
	newKey, err := readKeyFlag("--new-key", c.NewKey)
	if err != nil {
		return err
	}
	at, err := g.location()
	if err != nil {
		return err
	}
	if err := checkUsed(ctx, at); err != nil {
		return err
	}
	err = g.whileStopped(func(at store.Location) error {
		db, err := store.OpenAlone(ctx, at, clock)
		if err != nil {
			return err
		}
		return errors.Join(c.rotate(ctx, g.stdout, db, newKey), db.Close())
	})
	switch {
	case errors.Is(err, store.ErrKeyReadOnly):
		return fmt.Errorf("%w, so it cannot take a new key. Make one with `openssl rand -hex 32`, "+
			"save it where you keep the present one, and name its file with --new-key", err)
	case errors.Is(err, store.ErrUnreadable):
		return fmt.Errorf("%w\nRestore a backup, or leave them as they are with --keep-unreadable", err)
	case errors.Is(err, context.Canceled):
		// The usual word for this, "interrupted", would not say which key the data has.
		return errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	default:
		return err
	}
}

func (c *keyRotateCommand) rotate(ctx context.Context, out io.Writer, db *store.Store, newKey *store.Keys) error {
	cache := snapshot.NewCache(db)
	rotation := store.Rotation{To: newKey, KeepUnreadable: c.KeepUnreadable}
	done, err := admin.New(db, cache, nil).RotateKey(ctx, operator(""), rotation, c.NewKey)
	if err != nil {
		return err
	}
	// A tenant that cannot be read sends nothing, and its damaged values are named in the report.
	tenants, _ := cache.Readable(ctx)
	_, err = io.WriteString(out, visible(describeRotation(done, db.Dir, publicKeysOfChannels(db.Keys, tenants))))
	return err
}

// publicKeysOfChannels has a line for each channel whose messages are signed with a key that a rotation changes.
func publicKeysOfChannels(keys *store.Keys, tenants []*snapshot.Snapshot) (lines []string) {
	for _, tenant := range tenants {
		for _, channel := range tenant.Channels {
			if key := sender.PublicKey(keys, channel); key != "" && !tenant.Deleted {
				lines = append(lines, fmt.Sprintf("%s (tenant %s): %s", channel.Name, tenant.Name, key))
			}
		}
	}
	return lines
}

// describeRotation says what a rotation has done, what people must do now, and what it does not protect.
func describeRotation(done store.Rotated, dir string, channelKeys []string) string {
	var text strings.Builder
	line := func(format string, values ...any) { fmt.Fprintf(&text, format+"\n", values...) }
	line("Rotated. The key %s replaces %s, which opens nothing in the database now.", done.New, done.Old)
	line("Encrypted %s again. The new key is in %s.", counted(done.Values, "value"), done.KeyPath)
	if done.Unreadable.Count > 0 {
		line("Left as they were, since the old key did not decrypt them either:\n%s", done.Unreadable)
	}

	line("\nTo do now:")
	if keyFile := filepath.Join(dir, store.KeyFile); done.KeyPath != keyFile {
		line("- %s is read-only. Put the new key in it: this folder works meanwhile.", keyFile)
	}
	line("- Copy the new key to every replica, and to wherever else you keep it.")
	line("- Make a new backup. Older ones made with --without-key still need the old key.")
	if done.OldKeyPath != "" {
		line("  That is in %s. Keep it for as long as you keep them, and then delete it.", done.OldKeyPath)
	}
	line("- People sign in again, and connect their OAuth clients again.")
	if len(channelKeys) > 0 {
		line("- Give the receivers of these webhooks and feeds their new public keys:")
		line("    %s", strings.Join(channelKeys, "\n    "))
	}

	line("\nIf the old key has leaked, a rotation does not undo this:")
	line("- It opens every earlier copy of the data. If one has leaked too, replace the secrets of servers and")
	line("  channels, and have people replace their authenticator apps and connect their accounts again.")
	for _, folder := range done.OldCopies {
		line("  There is such a copy in %s.", folder)
	}
	line("- Whoever has the installation's first key can still sign checkpoints, receipts and pushes, because their")
	line("  public keys stay the same. Trust a checkpoint that was kept elsewhere, not a signature alone.")
	return text.String()
}

// keyFingerprintCommand prints the fingerprint of a key file.
type keyFingerprintCommand struct {
	File string `arg:"" optional:"" type:"path" help:"A key file (default: the data folder's)."`
}

func (c *keyFingerprintCommand) Run(g *globals) error {
	at, err := g.location()
	if err != nil && c.File == "" {
		return err
	}
	key, err := store.ReadKey(cmp.Or(c.File, filepath.Join(at.Dir, store.KeyFile)))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(g.stdout, key.Fingerprint())
	return err
}

// readKeyFlag reads the key file that a flag names. It returns nil if the flag was not given.
func readKeyFlag(flag, path string) (*store.Keys, error) {
	if path == "" {
		return nil, nil
	}
	key, err := store.ReadKey(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return key, nil
}

// fingerprintIn returns the fingerprint of a data folder's key, or "" if it has none that can be read.
func fingerprintIn(dir string) string {
	key, err := store.ReadKey(filepath.Join(dir, store.KeyFile))
	if err != nil {
		return ""
	}
	return key.Fingerprint()
}
