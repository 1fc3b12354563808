package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds and opens the installation that a command works on.

// An installation is an open data folder, with the services that every command uses.
type installation struct {
	db     *store.Store
	cache  *snapshot.Cache
	pool   *upstream.Pool
	admin  *admin.Service
	signer *proof.Signer
}

// openInstallation opens an installation, and creates it if need be.
// It fills in the pool's version, clock and logger, and its data folder unless that is set.
func openInstallation(
	ctx context.Context,
	at store.Location,
	clock func() time.Time,
	log *slog.Logger,
	pool upstream.Options,
) (*installation, error) {
	db, err := store.Open(ctx, at, clock)
	if err != nil {
		return nil, err
	}
	signer, err := proof.NewSigner(db, log)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	pool.DataDir = cmp.Or(pool.DataDir, db.Dir)
	pool.Version = version()
	pool.Now = db.Now
	pool.Logger = log
	in := &installation{db: db, cache: snapshot.NewCache(db), pool: upstream.NewPool(pool), signer: signer}
	in.admin = admin.New(db, in.cache, in.pool)
	return in, nil
}

func (in *installation) close() error {
	in.pool.Close()
	return in.db.Close()
}

// tenant returns the named tenant. With no name it is the only one, or else the default one.
func (in *installation) tenant(ctx context.Context, name string) (*snapshot.Snapshot, error) {
	all, err := in.cache.All(ctx)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(t *snapshot.Snapshot) bool { return t.Deleted })
	switch {
	case len(all) == 0:
		return nil, errNothingIn(in.db.Dir)
	case len(all) == 1 && name == "":
		return all[0], nil
	}
	return in.cache.Named(ctx, cmp.Or(name, config.DefaultTenant))
}

// servedAt returns the public URL that the installation was last served at, or the default one.
func (in *installation) servedAt(ctx context.Context) (*url.URL, error) {
	stored, err := in.db.Read.GetInstallation(ctx)
	if err != nil || stored.PublicUrl == "" {
		return localURL(defaultPort), err
	}
	return url.Parse(stored.PublicUrl)
}

func errNothingIn(dir string) error {
	return fmt.Errorf("nothing is set up in %s: run serve or apply first, or say where with --data and --database", dir)
}

// withExisting runs a job on an installation that exists.
// It creates none, because a mistyped --data or --database would then look like an installation that is empty.
func (g *globals) withExisting(ctx context.Context, job func(*installation) error) error {
	at, err := g.location()
	if err != nil {
		return err
	}
	if err := checkUsed(ctx, at); err != nil {
		return err
	}
	return g.withInstallation(ctx, job)
}

// checkUsed fails unless the location holds an installation.
func checkUsed(ctx context.Context, at store.Location) error {
	unused, err := store.Unused(ctx, at)
	if err != nil || !unused {
		return err
	}
	if at.Postgres != "" {
		return errors.New("nothing is set up in the PostgreSQL database: " +
			"run serve, apply, move or restore first, or give --database another")
	}
	return errNothingIn(at.Dir)
}

// withInstallation runs a job on the installation, which it creates if need be.
func (g *globals) withInstallation(ctx context.Context, job func(*installation) error) error {
	at, err := g.location()
	if err != nil {
		return err
	}
	in, err := openInstallation(ctx, at, clock, g.log, upstream.Options{Hidden: g.hiddenPaths()})
	if err != nil {
		return err
	}
	err = job(in)
	return errors.Join(err, in.close())
}

// tenantFlag is for the commands that work on one tenant.
type tenantFlag struct {
	Tenant string `placeholder:"NAME" help:"The tenant, if there are several."`
}

// withTenant runs a job on a tenant that exists.
func (t tenantFlag) withTenant(
	ctx context.Context,
	g *globals,
	job func(*installation, *snapshot.Snapshot) error,
) error {
	return g.withExisting(ctx, func(in *installation) error {
		tenant, err := in.tenant(ctx, t.Tenant)
		if err != nil {
			return err
		}
		return job(in, tenant)
	})
}

// location returns where --data and --database say that the installation is.
func (g *globals) location() (store.Location, error) {
	dir := cmp.Or(g.Data, defaultDataFolder())
	switch {
	case dir == "":
		return store.Location{}, errors.New("this system user has no home folder: name a data folder with --data")
	case strings.Contains(dir, "://"): // it would become a folder with the password in its name, and hold SQLite
		return store.Location{}, errors.New("--data takes a folder: give a database's URL to --database")
	}
	return store.Location{Dir: kong.ExpandPath(dir), Postgres: strings.TrimSpace(g.Database), Progress: g.progress}, nil
}

// defaultDataFolder follows each system's convention. It is empty for a user with no home.
func defaultDataFolder() string {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "countersign")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	var base string
	switch runtime.GOOS {
	case "windows":
		base = cmp.Or(os.Getenv("LocalAppData"), home)
	case "darwin":
		base = filepath.Join(home, "Library", "Application Support")
	default:
		base = filepath.Join(home, ".local", "share")
	}
	return filepath.Join(base, "countersign")
}

// operator is whoever runs the command, as the log will name them.
func operator(tenantID string) access.Actor {
	if current, err := user.Current(); err == nil {
		return access.Command(tenantID, current.Username)
	}
	return access.Command(tenantID, "uid "+strconv.Itoa(os.Getuid())) // a container's user may have no name
}
