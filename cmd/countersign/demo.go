package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/cmd/countersign/demo"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
)

type demoCommand struct {
	Listen    string    `placeholder:"HOST:PORT" help:"Where to listen (default: 127.0.0.1:8080, or a free port if that one is taken)."`
	PublicURL webOrigin `placeholder:"URL" help:"Where the link points (default: localhost on the listening port)."`
}

// Run never opens the data folder, whatever --data says.
func (c *demoCommand) Run(ctx context.Context, g *globals) (err error) {
	listener, err := c.listen(ctx, defaultPort)
	if err != nil {
		return err
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "countersign-demo-")
	if err != nil {
		return fmt.Errorf("scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	shop, err := demo.OpenShop(ctx)
	if err != nil {
		return err
	}
	defer shop.Close()

	if g.LogLevel == slog.LevelInfo {
		g.LogLevel = slog.LevelWarn // the story takes the log's place
	}
	publicURL := cmp.Or(c.PublicURL.url, localURL(addressOf(listener).Port))
	s, err := newServer(ctx, dir, settings{publicURL: publicURL, limits: config.DefaultLimits(), drain: time.Second}, g.newLogger())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	story, err := stage(ctx, s, shop)
	if err != nil {
		return err
	}
	story.Address = listener.Addr().String()

	ctx, stop := context.WithCancel(ctx)
	var telling sync.WaitGroup
	defer telling.Wait()
	defer stop()
	telling.Go(func() { story.Tell(ctx, g.stdout) })
	return s.run(ctx, listener)
}

func (c *demoCommand) listen(ctx context.Context, usualPort int) (net.Listener, error) {
	if c.Listen != "" {
		return listen(ctx, c.Listen)
	}
	if listener, err := listen(ctx, strconv.Itoa(usualPort)); err == nil {
		return listener, nil
	}
	return listen(ctx, "0")
}

// stage does what an operator would: apply a file, create a token, and take the set-up link.
func stage(ctx context.Context, s *server, shop *demo.Shop) (*demo.Story, error) {
	file, err := shop.Configuration()
	if err != nil {
		return nil, err
	}
	result, err := s.apply(ctx, file, &admin.Proposal{Edit: file.Edit(false)})
	if err != nil {
		return nil, err
	}
	tenantID := result.Snapshot.ID
	story := &demo.Story{
		PublicURL: s.publicURL,
		Codes: func(ctx context.Context) ([]identity.Code, error) {
			return s.identity.AuthenticatorCodes(ctx, tenantID)
		},
	}
	if story.Token, err = s.admin.CreateToken(ctx, operator(tenantID), demo.AgentName); err != nil {
		return nil, err
	}
	story.SetupLink, err = s.identity.SetupLink(ctx)
	return story, err
}
