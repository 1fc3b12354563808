package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/replay"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// replayCommand shows what a file would have done to recorded calls. It changes no configuration, contacts no server
// and needs no secret.
type replayCommand struct {
	Path  string           `arg:"" help:"The YAML file, or a folder of them."`
	Since *config.Duration `placeholder:"DURATION" help:"How far back to go (default: 30d)."`
	Prune bool             `help:"Replay the file as apply --prune would take it."`
	JSON  bool             `name:"json" help:"Print the report as JSON, with every row."`
}

func (c *replayCommand) Validate() error {
	if c.Since != nil && *c.Since == 0 {
		return errors.New("--since must be longer than 0s")
	}
	return nil
}

func (c *replayCommand) Run(ctx context.Context, g *globals) error {
	file, err := manifest.Read(c.Path, nil)
	if err != nil {
		return err
	}
	return g.withExisting(ctx, func(in *installation) error {
		stored, err := in.tenant(ctx, file.Tenant)
		if err != nil {
			return err
		}
		applied, err := in.asApplied(ctx, file.WithoutSecrets(), stored, c.Prune)
		if err != nil {
			return err
		}
		question, err := c.question(stored, applied)
		if err != nil {
			return err
		}
		report, err := replay.Run(ctx, in.db, operator(stored.ID), question)
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(g.stdout, report)
		}
		_, err = io.WriteString(g.stdout, visible(describeReplay(report)))
		return err
	})
}

// question compares the stored configuration with the one that the file would make of it.
func (c *replayCommand) question(stored, applied *snapshot.Snapshot) (question replay.Question, err error) {
	question.Period = replay.DefaultPeriod
	if c.Since != nil {
		question.Period = *c.Since
	}
	question.Before, err = stored.Normalized()
	if err != nil {
		return replay.Question{}, err
	}
	question.After, err = applied.Normalized()
	return question, err
}

// asApplied returns the configuration that applying a file would give, with the tools that are pinned now.
func (in *installation) asApplied(
	ctx context.Context, file *manifest.File, stored *snapshot.Snapshot, prune bool,
) (*snapshot.Snapshot, error) {
	draft, err := in.admin.RehearseInstalled(ctx, stored, func(draft *admin.Draft) []*config.Server {
		file.Edit(prune)(draft)
		// A new server has no recorded calls, so its tools do not matter.
		isKnown := func(server *config.Server) bool { return stored.Server(server.Name) != nil }
		return slices.DeleteFunc(slices.Clone(draft.Servers), isKnown)
	})
	if problems, invalid := errors.AsType[admin.Problems](err); invalid {
		return nil, fmt.Errorf("%s has %w", file.Name(), manifest.Mistakes(file.Explain(problems)))
	}
	if err != nil {
		return nil, err
	}
	return snapshot.Unsaved(draft), nil
}

// describeReplay words a report in paragraphs.
func describeReplay(report *replay.Report) string {
	const maxRows = 20
	paragraphs := []string{report.Opening()}
	for _, section := range report.Sections() {
		lines := []string{section.Headline}
		for _, list := range section.Lists {
			lines = append(lines, "  "+list.Heading)
			for _, row := range list.Rows[:min(maxRows, len(list.Rows))] {
				lines = append(lines, fmt.Sprintf("    %s: %s", row.Name, row.Counts))
			}
			if len(list.Rows) > maxRows {
				lines = append(lines, fmt.Sprintf("    and %d more, which --json lists", len(list.Rows)-maxRows))
			}
		}
		paragraphs = append(paragraphs, strings.Join(lines, "\n"))
	}
	return strings.Join(append(paragraphs, report.Notes()...), "\n\n") + "\n"
}
