// Package views renders the console: templ components over plain values.
//
// Text from a person, an agent or a server is only ever written through templ's
// escaping. Nothing here has an inline style or script, which the content
// security policy would refuse.
//
// templ drops the space on either side of an @component, so running text spells it out: { "on " }.
package views

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/query"
)

// Shell is what the frame around every signed-in page shows.
type Shell struct {
	Name    string // the signed-in person
	Role    string
	Path    string // the page being shown
	Waiting int    // requests that wait for this person
	// Anomalies counts those of the last 24 hours, for an admin.
	Anomalies int
	Now       time.Time
	Links     []Link
	// Administration is empty for anybody but an admin.
	Administration []Link
	// Pauses are those that this person may know of.
	Pauses []query.Pause
	// Done names the change that the previous page made, for a notice at the top.
	Done Done
	// ManagedByFile is set on a form about an item that a file lists.
	ManagedByFile bool
	// OffersRecoveryCodes is set on the page where an enrolment ends.
	OffersRecoveryCodes bool
}

// Link is one entry of the navigation.
type Link struct {
	Label, Path, Icon string
	// Count is how many things there need attention, and Counted says what they are.
	Count   int
	Counted string
}

// needsAdmin reports whether any link for admins has a count. A phone's closed menu then shows a mark.
func (s Shell) needsAdmin() bool {
	return s.Anomalies > 0 || slices.ContainsFunc(s.Administration, func(link Link) bool { return link.Count > 0 })
}

type shellKey struct{}

// WithShell returns a context under which Page draws the given frame.
func WithShell(ctx context.Context, shell Shell) context.Context {
	return context.WithValue(ctx, shellKey{}, shell)
}

// shellOf returns the Shell that WithShell stored, or an empty one.
func shellOf(ctx context.Context) Shell {
	shell, _ := ctx.Value(shellKey{}).(Shell)
	return shell
}

// inside reports whether the page being shown belongs under the link to path.
func (s Shell) inside(path string) bool {
	if path == "/" {
		return s.Path == "/" || strings.HasPrefix(s.Path, "/requests/")
	}
	return s.Path == path || strings.HasPrefix(s.Path, path+"/")
}

// tabTitle is the title of the browser's tab. It starts with the number of waiting requests, if there are any.
func tabTitle(title string, waiting int) string {
	title += " · Countersign"
	if waiting > 0 {
		return "(" + strconv.Itoa(waiting) + ") " + title
	}
	return title
}
