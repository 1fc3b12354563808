package policy

import (
	"strconv"
	"sync"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file lets tools and demands that cannot be told apart share the work that is done for them.

// A Book has all the policies of one configuration. It gives the same *Rules to all tools whose calls are certain to
// get the same verdicts, so a caller can remember what it has worked out by that pointer.
// It is safe for concurrent use.
type Book struct {
	policies []*config.Policy
	rules    sync.Map // by the key that For makes
}

// NewBook returns a Book of policies that never change.
func NewBook(policies []*config.Policy) *Book { return &Book{policies: policies} }

// For is the function For, with the book's policies.
func (b *Book) For(server *config.Server, tool string, class config.Class) *Rules {
	// The key has what Rules has: the risk, the server's approvers, and how each policy selects the tool.
	key := appendText(make([]byte, 0, 128), class.Risk)
	key = appendList(key, server.Approvers)
	var selecting []*config.Policy
	for i, p := range b.policies {
		m, ok := selects(p, server.Name, tool, class)
		if ok {
			selecting = append(selecting, p)
			key = strconv.AppendInt(append(key, ' '), int64(i), 10)
			key = strconv.AppendInt(append(key, '/'), int64(m.tools), 10)
		}
	}
	rules, known := b.rules.Load(string(key))
	if !known {
		rules, _ = b.rules.LoadOrStore(string(key), For(server, tool, class, selecting))
	}
	return rules.(*Rules)
}

// PeopleKey is equal for two demands that the same people can meet in the same way, whichever policies make them.
func (d Demand) PeopleKey() string {
	key := appendText(make([]byte, 0, 128), d.Confirmation)
	key = strconv.AppendBool(key, d.SelfApproval)
	key = strconv.AppendInt(key, int64(d.EscalateAfter), 10)
	key = appendList(key, d.Approvers)
	key = appendList(key, d.Backups)
	return string(appendList(key, d.Methods))
}

// appendText adds a text to a key. Its length comes first, so that no text can pass for two others.
func appendText[T ~string](key []byte, text T) []byte {
	key = strconv.AppendInt(key, int64(len(text)), 10)
	return append(append(key, ':'), text...)
}

func appendList[T ~string](key []byte, texts []T) []byte {
	key = append(key, '[')
	for _, text := range texts {
		key = appendText(key, text)
	}
	return append(key, ']')
}
