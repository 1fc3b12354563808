package form

import (
	"net/url"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the field "mode" of a server and of a policy, and the forms that end observe mode.

func (in *Input) mode() config.Mode { return config.Mode(in.Word("mode")).Stored() }

// EnforceServer returns the form that takes a server out of observe mode.
func EnforceServer(name string) Form {
	return Form{
		Fixed: true,
		Values: func(tenant *snapshot.Snapshot) url.Values {
			if tenant.Server(name) == nil {
				return nil
			}
			return url.Values{}
		},
		Edit: func(in *Input) { config.Find(in.Servers, name).Mode = config.Enforce.Stored() },
	}
}

// EnforcePolicy returns the form that takes a policy out of observe mode, unless it has changed since it was shown.
func EnforcePolicy(id string) Form {
	return Form{
		Values: policyValues(id),
		Edit:   func(in *Input) { config.ByID(in.Policies, id).Mode = config.Enforce.Stored() },
	}
}
