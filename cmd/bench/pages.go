package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file measures how long the console's pages take with a long log and many pending requests.

var (
	// A link with a dot before its query is to a file.
	pageLink = regexp.MustCompile(`<a [^>]*href="(/[^"#.?]*(?:\?[^"#]*)?)"`)
	// Links that differ only in these parts lead to one kind of page. Tabs and periods are each their own.
	particulars = regexp.MustCompile(
		`\b[a-z]+_\w{12,}|/\d+|&.*|\b(tool|policy|name|server|agent|before|page|request|from|person|next|past)=.*`,
	)
)

// pageTimes are the times of one page: of its first load, of the median one, and the gateway's processor time for each.
type pageTimes struct {
	path               string
	first, median, cpu time.Duration
}

// pages follows the console's links as an admin, and times one page of each kind.
func (b *bench) pages(ctx context.Context) error {
	in, length, err := b.withLog(ctx)
	if err != nil {
		return err
	}
	defer in.stop()
	if err := in.serve(ctx); err != nil {
		return err
	}
	if err := in.leavePending(ctx, b.pending); err != nil {
		return err
	}
	admin, err := in.enrol(ctx)
	if err != nil {
		return err
	}
	// These are reached by a form, so no link leads to them.
	paths := []string{
		"/",
		"/?q=agent-1",
		"/?risk=low&agent=agent-0",
		"/audit?result=succeeded&tool=" + otherTool(7),
		"/audit?event=mcp.tool.executed&agent=agent-0",
		"/audit?to=" + time.Now().Add(-logSpan/2).UTC().Format(time.DateOnly),
		"/audit?to=" + time.Now().Add(-logSpan/3).UTC().Format("2006-01-02T15") + ":05",
		"/ledger?period=last_7_days&tz=America/Los_Angeles",
		// These match nothing, so each reads as far as a page may.
		"/?tab=waiting&q=nowhere",
		"/?tab=history&q=nowhere",
		"/?tab=history&risk=critical",
		"/audit?callId=call_0",
		"/ledger?approvalMethod=passkey",
		"/ledger?ran=never",
		"/audit?traceId=0af7651916cd43dd8448eb211c80319c",
		"/audit?event=mcp.tool.started&result=succeeded",
		"/audit?risk=low&result=succeeded&server=stub&agent=agent-0&tool=" + otherTool(7),
	}
	byForm := len(paths)
	var timed []pageTimes
	var failed error
	seen := map[string]bool{}
	for i := 0; i < len(paths); i++ { // The list grows as links are found.
		path := paths[i]
		kind := particulars.ReplaceAllString(path, "$1*")
		byLink := i >= byForm
		if byLink && seen[kind] {
			continue
		}
		if byLink || path == "/" {
			seen[kind] = true
		}
		times, page, err := admin.timePage(ctx, path, in.gateway.pid)
		if err != nil {
			failed = errors.Join(failed, err) // the other pages' times are still worth having
			continue
		}
		if path == "/" && !requestLink.MatchString(page) {
			return fmt.Errorf("the inbox shows none of the %d pending requests", b.pending)
		}
		timed = append(timed, times)
		for _, link := range pageLink.FindAllStringSubmatch(page, -1) {
			paths = append(paths, html.UnescapeString(link[1]))
		}
	}
	slices.SortFunc(timed, func(a, b pageTimes) int { return cmp.Compare(b.median, a.median) })
	fmt.Printf("\n%d kinds of page, with %d records and %d pending; in ms, slowest first\n%8s %8s %8s\n", len(timed),
		length, b.pending, "median", "first", "CPU")
	for _, t := range timed {
		fmt.Printf("%8.1f %8.1f %8.0f  %.90s\n", milliseconds(t.median), milliseconds(t.first), milliseconds(t.cpu), t.path)
	}
	return failed
}

// timePage loads a page five times, and returns its times and its text. pid is the gateway's.
func (p *person) timePage(ctx context.Context, path string, pid int) (t pageTimes, page string, err error) {
	times := make([]time.Duration, 5)
	cpuBefore := cpuTime(pid)
	for i := range times {
		began := time.Now()
		page, err = p.read(ctx, path, nil, http.StatusOK)
		if err != nil {
			return t, "", err
		}
		times[i] = time.Since(began)
		if !strings.HasSuffix(strings.TrimSpace(page), "</html>") {
			return t, "", fmt.Errorf("%s is cut short", path)
		}
	}
	t.path = path
	t.first = times[0]
	t.median = median(times)
	t.cpu = (cpuTime(pid) - cpuBefore) / time.Duration(len(times))
	return t, page, nil
}
