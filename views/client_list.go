package views

import (
	"cmp"
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file searches the OAuth clients and their authorizations. One client may have an authorization for each person,
// and each person may have a client of their own, so both are paged.

const clientsPerPage = 20

// A foundClient is a client with a page of the authorizations that match the search.
type foundClient struct {
	*oauth.Client
	matching search.Page[oauth.Authorized]
}

func clientTexts(c *oauth.Client) []string {
	texts := []string{c.ClientID, c.OwnName}
	if c.Listed != nil {
		texts = append(texts, c.Listed.Name)
	}
	return texts
}

// findAuthorizations searches one client's authorizations. Those that may have been copied come first, so that paging
// does not hide them.
func findAuthorizations(c *oauth.Client, query search.Query) foundClient {
	all := slices.SortedStableFunc(slices.Values(c.Authorizations), func(a, b oauth.Authorized) int {
		return cmp.Compare(len(b.SignsOfCopying), len(a.SignsOfCopying))
	})
	texts := func(a oauth.Authorized) []string {
		return append(clientTexts(c), search.AgentTexts(a.Agent, a.User)...)
	}
	return foundClient{Client: c, matching: search.Find(all, query, texts)}
}

// findClients returns the clients that the URL asks for, and their list. If it names one client, the list is that of
// its authorizations. Otherwise each client has its first few.
func findClients(ctx context.Context, clients []*oauth.Client) ([]foundClient, list) {
	query := ListQuery(ctx)
	l := list{path: "/clients", one: "client", many: "clients", hint: "client, agent or person"}
	id := listsOf(ctx).Params.Get("client")
	named := slices.IndexFunc(clients, func(c *oauth.Client) bool { return c.ClientID == id })
	if named >= 0 {
		found := findAuthorizations(clients[named], query)
		l.Position, l.one, l.many, l.hint = found.matching.Position, "authorization", "authorizations", "agent or person"
		return []foundClient{found}, l
	}

	var matching []foundClient
	for _, c := range clients {
		found := findAuthorizations(c, search.Query{Text: query.Text, Size: few})
		if found.matching.Matching > 0 || search.Find([]*oauth.Client{c}, query, clientTexts).Matching > 0 {
			matching = append(matching, found)
		}
	}
	page := search.Cut(matching, search.Query{Page: query.Page, Size: clientsPerPage})
	l.Position = page.Position
	l.Total = len(clients)
	return page.Rows, l
}
