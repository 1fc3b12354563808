package lock

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file turns a server's listing into an entry of the lock, and back.

// hidden stands where a server repeated one of its credentials.
const hidden = "<hidden>"

// longestTerm is the length above which a value is taken for a credential even if a tool has it in its name.
const longestTerm = 15

// An Entry is what one server offers. Two readings that mean the same give the same bytes, so it leaves out the
// server's version and the order of its tools.
type Entry struct {
	// Address is a fingerprint of the server's URL or command, without their secrets.
	Address string `json:"address"`
	// AwaitsSignIn is set for a server behind OAuth whose tools have not been read yet.
	AwaitsSignIn bool           `json:"awaitsSignIn,omitzero"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Instructions string         `json:"instructions,omitempty"`
	// Tools has each definition, by the tool's name.
	Tools   map[string]jsontext.Value `json:"tools,omitempty"`
	LeftOut []config.LeftOutTool      `json:"leftOut,omitempty"`
}

// addressOf fingerprints a URL or a command as an export shows it. So it is the same whatever the variables are.
func addressOf(server *config.Server) string {
	return config.Fingerprint(admin.ShownURL(server.URL), admin.ShownCommand(server.Command))
}

// newEntry returns the entry for a server's listing.
func newEntry(server *config.Server, listing config.Listing) (*Entry, error) {
	var pairs []string
	for _, credential := range admin.Credentials(server) {
		// A setting such as --auth-mode read_only is named like a secret. A tool's name shows that it is a plain term.
		isInName := func(tool config.Definition) bool { return strings.Contains(tool.Name, credential) }
		if len(credential) > longestTerm || !slices.ContainsFunc(listing.Tools, isInName) {
			pairs = append(pairs, credential, hidden)
		}
	}
	hide := strings.NewReplacer(pairs...)

	entry := &Entry{
		Address:      addressOf(server),
		Instructions: hide.Replace(listing.Instructions),
		Tools:        map[string]jsontext.Value{},
	}
	if listing.Capabilities != nil {
		capabilities, err := replaceInStrings(listing.Capabilities, hide)
		if err != nil {
			return nil, fmt.Errorf("hiding credentials in its capabilities: %w", err)
		}
		entry.Capabilities = config.Definition{JSON: capabilities}.Normalized().JSON
	}
	for _, tool := range listing.Tools {
		definition, err := replaceInStrings(tool.JSON, hide)
		if err != nil {
			return nil, fmt.Errorf("hiding credentials in a tool: %w", err)
		}
		// A policy names the tool, so with another name it would be checked by other rules than it runs by.
		if hide.Replace(tool.Name) != tool.Name {
			return nil, fmt.Errorf("the name of its tool %q has one of its credentials in it", hide.Replace(tool.Name))
		}
		entry.Tools[tool.Name] = config.Definition{JSON: definition}.Normalized().JSON
	}
	for _, tool := range listing.LeftOut {
		tool.Name, tool.Cause = hide.Replace(tool.Name), hide.Replace(tool.Cause)
		entry.LeftOut = append(entry.LeftOut, tool)
	}
	slices.SortStableFunc(entry.LeftOut, func(a, b config.LeftOutTool) int { return strings.Compare(a.Name, b.Name) })
	return entry, nil
}

// replaceInStrings rewrites each string of a JSON value. Numbers keep their digits.
func replaceInStrings(value jsontext.Value, replacer *strings.Replacer) (jsontext.Value, error) {
	var out bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(value)), jsontext.NewEncoder(&out)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		if token.Kind() == '"' {
			token = jsontext.String(replacer.Replace(token.String()))
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}

// isComplete reports whether an entry that was read from a file has the parts that every entry has.
func (e *Entry) isComplete() bool {
	if e == nil || e.Address == "" {
		return false
	}
	for _, definition := range e.Tools {
		if definition.Kind() != '{' {
			return false
		}
	}
	return true
}

// Listing returns what the entry says that its server offers.
func (e *Entry) Listing() config.Listing {
	listing := config.Listing{Capabilities: e.Capabilities, Instructions: e.Instructions, LeftOut: e.LeftOut}
	for _, name := range slices.Sorted(maps.Keys(e.Tools)) {
		listing.Tools = append(listing.Tools, config.Definition{Name: name, JSON: e.Tools[name]})
	}
	return listing
}

// differencesTo returns how a later entry differs from this one.
func (e *Entry) differencesTo(later *Entry) []admin.Difference {
	offered := later.Listing()
	return admin.OfferOf(&config.Server{Catalog: config.Catalog{Pinned: e.Listing(), Offered: &offered}}).Differences
}

// Disagreement says in which parts a server's pinned catalog differs from its entry, as far as the server's pin
// covers them. It is empty if there are none, and if either has no tools to compare.
func (l *Lock) Disagreement(server *config.Server) string {
	e := l.Current(server)
	if e == nil || e.AwaitsSignIn || server.AwaitsTools() {
		return ""
	}
	pinned, err := newEntry(server, server.Catalog.Pinned)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, d := range e.differencesTo(pinned) {
		if !d.OnlyWording || server.Pin != config.PinSchema {
			parts = append(parts, d.Part+" ("+d.How+")")
		}
	}
	return impact.FirstTen(parts)
}
