package form

import (
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has the forms that create and revoke API tokens.

// NewAPIToken returns the form that gives its sender an API token with this bearer value.
func NewAPIToken(bearer string) Form {
	return Form{Edit: func(in *Input) {
		wanted := admin.NewAPIToken{
			Name:   in.Word("name"),
			Scopes: Ticked[config.APIScope](in, "can"),
			Life:   config.DefaultAPITokenLife,
		}
		in.At = config.Path{"api_tokens", wanted.Name}
		if life := in.Period("expires"); life != 0 {
			wanted.Life = life
		}
		in.AddAPIToken(wanted, bearer)
	}}
}

// RevokeAPIToken returns the form that revokes an API token.
func RevokeAPIToken(id string) Form {
	return Form{Edit: func(in *Input) { in.RemoveAPIToken(id) }}
}
