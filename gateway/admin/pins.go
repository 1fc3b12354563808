package admin

import "github.com/countersign-mcp/countersign/gateway/config"

// This file lets a proposal refuse the tools that it would pin.

// checkNewPins asks Proposal.ObjectToPin about each server that is new, or whose pinned catalog changes.
func (p *Proposal) checkNewPins(d *Draft) error {
	if p.ObjectToPin == nil {
		return nil
	}
	var problems Problems
	stored := byID(d.Stored.Servers)
	for _, server := range d.Servers {
		old := stored[server.ID]
		if old != nil && sameListing(old.Catalog.Pinned, server.Catalog.Pinned) {
			continue
		}
		objection := p.ObjectToPin(server)
		if objection != "" {
			problems = append(problems, config.Problem{At: config.Path{"servers", server.Name}, Message: objection})
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}
