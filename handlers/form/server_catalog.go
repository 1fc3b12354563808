package form

import (
	"maps"
	"net/url"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the forms that admit the tools which a server offers, and the fields that give each tool its class.
// In those that do, the field "catalog" has the fingerprint of the definitions that the page showed.

// AcceptCatalog returns the form that admits what a server offers, if that is still what the page showed.
func AcceptCatalog(serverName string, posted url.Values) Form {
	return Form{
		Proposal: admin.Proposal{Accept: []string{posted.Get("catalog")}},
		Edit: func(in *Input) {
			server := config.Find(in.Servers, serverName)
			if server == nil || admin.OfferFingerprint(server) != in.Text("catalog") {
				in.Refuse("", "the server has changed again since you opened this page, so nothing was accepted: "+
					"this is what it offers now")
				return
			}
			in.readSuccessors(server)
		},
	}
}

// PinSchema returns the form that keeps a server's tools working when only their wording changes. It accepts nothing.
func PinSchema(serverName string) Form {
	return Form{
		Fixed: true,
		Values: func(tenant *snapshot.Snapshot) url.Values {
			if tenant.Server(serverName) == nil {
				return nil
			}
			return url.Values{}
		},
		Edit: func(in *Input) { config.Find(in.Servers, serverName).Pin = config.PinSchema },
	}
}

// readSuccessors carries the settings of each tool that the server no longer offers over to the tool that the admin
// chose. It requires an answer for each, so that a renamed tool never loses its policies unnoticed.
func (in *Input) readSuccessors(server *config.Server) {
	for _, lost := range admin.LostTools(in.Tenant, server) {
		field := page.SuccessorField(lost.Name)
		answer := in.Posted.Get(field)
		if answer == page.NoSuccessor {
			continue
		}
		successor, named := strings.CutPrefix(answer, page.SuccessorPrefix)
		if !named {
			in.Refuse(field, "choose the tool that takes its place, or say that none does")
			continue
		}
		if err := in.CarryOver(server, lost.Name, successor); err != nil {
			in.Refuse(field, "%v", err)
		}
	}
}

// FirstTools returns the tools of a server that was added before they could be read,
// and a copy of the posted fields with a suggested class for each tool.
func FirstTools(server *config.Server, posted url.Values) (config.Listing, url.Values) {
	var listing config.Listing
	if server.Catalog.Offered != nil {
		listing = *server.Catalog.Offered
	}
	values := url.Values{}
	maps.Copy(values, posted)
	suggestClasses(server, listing, values)
	return listing, values
}

// AdmitTools returns the form that classes and admits the tools of a server that was added before they could be read.
func AdmitTools(serverName string, posted url.Values) Form {
	accept := AcceptCatalog(serverName, posted)
	return Form{
		Proposal: accept.Proposal,
		Edit: func(in *Input) {
			accept.Edit(in)
			if server := config.Find(in.Servers, serverName); server != nil {
				in.At = config.Path{"servers", serverName}
				in.readClasses(server)
			}
		},
	}
}

// suggestClasses sets the fields that readClasses reads, but keeps a class that the form has already. A tool gets
// the class that an admin gave it, or else the one that the server's annotations suggest.
// In the names and values of these fields, a tool's name is escaped as in a URL's query.
func suggestClasses(server *config.Server, listing config.Listing, values url.Values) {
	values.Set("catalog", admin.OfferFingerprint(server))
	values["tool"] = nil
	for _, tool := range listing.Tools {
		key := url.QueryEscape(tool.Name)
		values.Add("tool", key)
		if values.Has("risk:" + key) {
			continue
		}
		class := server.Classify(tool)
		if !class.Classified {
			class.Risk = tool.SuggestedRisk()
			class.Destructive = class.Risk == config.High
		}
		values.Set("risk:"+key, string(class.Risk))
		values["destructive:"+key] = BoolValue(class.Destructive)
	}
	suggestPreviews(server, listing, values)
}

// readClasses gives each posted tool a rule with its class, unless the server's rules give it that class already.
// It then adds the previews that are ticked.
func (in *Input) readClasses(server *config.Server) {
	for _, key := range in.Posted["tool"] {
		name, _ := url.QueryUnescape(key) // if this fails, validation refuses the rule because no tool has its name
		risk := config.Risk(in.Word("risk:" + key))
		destructive := in.Bool("destructive:" + key)

		current := server.Classify(config.Definition{Name: name})
		if current.Classified && current.Risk == risk && current.Destructive == destructive {
			continue
		}
		if config.IsGlob(name) {
			if risk != config.High || !destructive {
				in.Refuse("risk:"+key,
					"a rule for a name with * in it would class other tools too: leave this one high and destructive")
			}
			continue
		}
		rule := server.Tools[name]
		rule.Risk = risk
		rule.Destructive = &destructive
		setRule(server, strings.ToValidUTF8(name, ""), rule)
	}
	in.readSuggestedPreviews(server)
}
