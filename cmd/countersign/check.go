package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin/check"
)

// checkCommand validates a file and runs its tests, with nothing but the file and its lock.
type checkCommand struct {
	Path string `arg:"" help:"The YAML file, or a folder of them."`
	// Against is a pointer so that an empty one, as from a variable that CI did not set, is not taken for none.
	Against *string `placeholder:"OLD_PATH" help:"Also fail on anything that is looser than in this file or folder."`
}

func (c *checkCommand) Run(ctx context.Context, g *globals) error {
	subject, err := check.Open(c.Path)
	if err != nil {
		return err
	}
	report, err := subject.Check(ctx, clock())
	if err != nil {
		return err
	}
	paragraphs := describeReport(subject.File, report)
	summary := []string{c.Path + " is valid."}
	var failures []string

	failed := len(failedResults(report))
	switch {
	case failed > 0:
		failures = append(failures, fmt.Sprintf("%d of %s failed", failed, counted(len(report.Results), "test")))
	case len(report.Results) == 0:
		summary = append(summary, "It has no tests.")
	default:
		summary = append(summary, counted(len(report.Results), "test")+" passed.")
	}

	if c.Against != nil {
		comparison, looser, err := compareWithOld(subject, *c.Against)
		paragraphs = append(paragraphs, comparison...)
		switch {
		case err != nil:
			failures = append(failures, err.Error())
		case looser > 0:
			failures = append(failures, fmt.Sprintf("it is looser than %s in %s", *c.Against, counted(looser, "way")))
		default:
			summary = append(summary, "Nothing is looser than in "+*c.Against+".")
		}
	}

	paragraphs = append(paragraphs, strings.Join(summary, " "))
	if _, err := io.WriteString(g.stdout, visible(strings.Join(paragraphs, "\n\n")+"\n")); err != nil {
		return err
	}
	if len(failures) > 0 {
		return errors.New(strings.Join(failures, ", and "))
	}
	return nil
}

// compareWithOld words what is looser in a file than at an old path, and counts it.
func compareWithOld(subject *check.Subject, oldPath string) (paragraphs []string, looser int, err error) {
	if oldPath == "" {
		return nil, 0, errors.New("--against is empty: name the old file or folder")
	}
	old, err := check.Open(oldPath)
	if err != nil {
		return nil, 0, fmt.Errorf("--against: %w", err)
	}
	reasons, err := subject.Loosenings(old)
	if err != nil {
		return nil, 0, err
	}
	if !old.Lock.Exists && subject.Lock.Exists {
		paragraphs = append(paragraphs,
			"note: "+oldPath+" has no lock, so its servers are taken to have the tools in "+subject.Lock.Path+".")
	}
	if len(reasons) > 0 {
		paragraphs = append(paragraphs, "Looser than "+oldPath+":\n  "+strings.Join(reasons, "\n  "))
	}
	return paragraphs, len(reasons), nil
}
