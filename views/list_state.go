package views

import (
	"context"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/countersign-mcp/countersign/gateway/search"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the state of the lists that are searched and paged. It is all in the URL.

// Lists is what the templates know about lists, beside their rows.
type Lists struct {
	// Params are those of the page's URL.
	Params url.Values
	// Left has the parameters that each list had when the person last saw it, by its path.
	Left map[string]url.Values
}

type listsKey struct{}

// WithLists returns a context under which lists are drawn with the given state.
func WithLists(ctx context.Context, lists Lists) context.Context {
	return context.WithValue(ctx, listsKey{}, lists)
}

func listsOf(ctx context.Context) Lists {
	lists, _ := ctx.Value(listsKey{}).(Lists)
	return lists
}

// AsLeft adds to the URL of a list the search, filters and page with which the person left it. It returns any other
// URL as it is.
func AsLeft(ctx context.Context, address string) string {
	target, err := url.Parse(address)
	if err != nil || target.Host != "" {
		return address
	}
	params := maps.Clone(listsOf(ctx).Left[target.Path])
	if len(params) == 0 {
		return address
	}
	maps.Copy(params, target.Query())
	target.RawQuery = params.Encode()
	return target.String()
}

// WithListAsLeft returns a context under which the list at a path is drawn as the person left it. It is for the answer
// to a rejected post, whose own URL says nothing of the list.
func WithListAsLeft(ctx context.Context, path string) context.Context {
	lists := listsOf(ctx)
	lists.Params = lists.Left[path]
	return WithLists(ctx, lists)
}

// ListParams returns the parameters of a URL that say what its lists show. It leaves out those that ask for a notice,
// which is shown only once.
func ListParams(params url.Values) url.Values {
	return without(page.WithoutPickerFields(params), "done", "revoked", "tested")
}

// ListQuery returns the search and the page that the URL asks of the page's main list.
func ListQuery(ctx context.Context) search.Query { return namedListQuery(ctx, "") }

// namedListQuery is ListQuery for one of several lists on a page.
func namedListQuery(ctx context.Context, name string) search.Query {
	params, l := listsOf(ctx).Params, list{name: name}
	number, _ := strconv.Atoi(params.Get(l.param("page"))) // Anything but a number gives the first page.
	return search.Query{Text: params.Get(l.param("q")), Page: number}
}

// A list describes one searched and paged list to the components that draw its parts.
type list struct {
	search.Position
	// path is that of the page. The name is empty for its main list, and starts the parameters of any other.
	path, name string
	// one and many say what a row is, such as "person" and "people".
	one, many string
	// hint says what the search looks at, such as "name or address".
	hint string
	// filters are the names of the list's parameters, beside its search and its page.
	filters []string
	// size is the most rows on a page, for find. Zero means search.PageSize.
	size int
	// live is set if static/live.js keeps the list current.
	live bool
}

// liveAttributes mark a part of a live list as one that static/live.js updates.
func (l list) liveAttributes(ctx context.Context) templ.Attributes {
	if !l.live {
		return nil
	}
	return templ.Attributes{"data-live": l.pageURL(ctx, l.Page)}
}

// find searches a list whose rows cost nothing to describe. It returns the rows that the URL asks for, and the list
// with their position.
func find[T any](ctx context.Context, l list, items []T, texts func(T) []string) ([]T, list) {
	query := namedListQuery(ctx, l.name)
	query.Size = l.size
	found := search.Find(items, query, texts)
	l.Position = found.Position
	return found.Rows, l
}

// rankedNouns has what one row and many are called, by the heading of a table's first column.
var rankedNouns = map[string][2]string{
	"Tool":             {"tool", "tools"},
	"Policy":           {"policy", "policies"},
	"Approver":         {"approver", "approvers"},
	"The agent's user": {"person", "people"},
}

// findRanked is find for a rankedList on the present page. The table's title names its parameters.
func findRanked[T any](
	ctx context.Context, title, heading string, rows []T, all bool, texts func(T) []string,
) ([]T, list) {
	name := strings.ReplaceAll(strings.ToLower(title), " ", "_")
	nouns := rankedNouns[heading]
	l := list{path: shellOf(ctx).Path, name: name, one: nouns[0], many: nouns[1], hint: "name"}
	if !all {
		return rows[:min(len(rows), shownRows)], l
	}
	return find(ctx, l, rows, texts)
}

// param returns the name of one of the list's parameters. It also makes the ids of the list's elements.
func (l list) param(word string) string {
	if l.name == "" {
		return word
	}
	return l.name + "_" + word
}

// selection returns the names of the parameters that narrow the list.
func (l list) selection() []string { return append([]string{l.param("q")}, l.filters...) }

// narrowed reports whether the URL has a search or a filter for the list.
func (l list) narrowed(ctx context.Context) bool {
	return hasValue(Form{Values: without(listsOf(ctx).Params)}, l.selection()...)
}

// inUse reports whether the URL asks anything of the list. A fold around it must then be open.
func (l list) inUse(ctx context.Context) bool {
	params := listsOf(ctx).Params
	return params.Has(l.param("q")) || params.Has(l.param("page"))
}

// searchable reports whether the list has a search form. One that can be read at a glance has none.
func (l list) searchable(ctx context.Context) bool {
	const atAGlance = 5
	return l.Total > atAGlance || l.narrowed(ctx)
}

// otherParams returns the parameters of the URL that do not belong to this list, but to others on its page.
func (l list) otherParams(ctx context.Context) url.Values {
	return without(ListParams(listsOf(ctx).Params), append(l.selection(), l.param("page"))...)
}

// pageURL returns the URL of one of the list's pages, with the present search and filters.
func (l list) pageURL(ctx context.Context, number int) string {
	params := without(ListParams(listsOf(ctx).Params), l.param("page"))
	if number > 1 || l.name != "" { // Without its page, a list in a fold would be closed again.
		params.Set(l.param("page"), strconv.Itoa(number))
	}
	return withQuery(l.path, params)
}

// positionWords says which rows a page has, as in "51–100 of 200 people".
func positionWords(at search.Position, one, many string) string {
	words := withCommas(at.Matching) + " " + many
	if at.Matching == 1 {
		words = "1 " + one
	}
	if at.Pages > 1 {
		words = withCommas(at.From) + "–" + withCommas(at.To) + " of " + words
	}
	if at.Matching < at.Total {
		words += " found among " + withCommas(at.Total)
	}
	return words
}
