package config

import (
	"cmp"
	"time"
)

// This file describes a server's settings, with its secrets and its rules for tools.

// A Server is an MCP server behind the gateway. It has a URL or a Command.
type Server struct {
	Meta
	Name string `json:"name"`

	URL     Secret            `json:"url,omitzero"`
	Headers map[string]Secret `json:"headers,omitempty"`
	// AllowPrivate lets the URL reach a private, loopback or link-local address. Only an operator can set it.
	AllowPrivate bool        `json:"allowPrivate,omitzero"`
	OAuth        ServerOAuth `json:"oauth,omitzero"`

	Command []Secret          `json:"command,omitempty"`
	Env     map[string]Secret `json:"env,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	// Shared runs one child for all requesters.
	Shared bool `json:"shared,omitzero"`
	// AllowRoots passes clients' roots on to the child.
	AllowRoots bool `json:"allowRoots,omitzero"`

	TrustAnnotations bool       `json:"trustAnnotations,omitzero"`
	Approvers        []Approver `json:"approvers,omitempty"`
	Timeout          Duration   `json:"timeout,omitzero"`
	// Mode is Observe if calls that need approval pass without it. It is empty for Enforce.
	Mode Mode `json:"mode,omitempty"`
	// Pin says which changes to a tool withhold it. It is empty for PinDefinition.
	Pin Pin `json:"pin,omitempty"`
	// Capture is how long the arguments and results of its calls are kept. They are not kept if it is zero.
	Capture Duration `json:"capture,omitzero"`
	// Notify names the channels that are told of its requests, unless a policy names others.
	Notify []string `json:"notify,omitempty"`
	// Tools is the admin's classification, by tool name or glob.
	Tools map[string]ToolRule `json:"tools,omitempty"`
	// Resources and Prompts give the scopes that URIs and names of some pattern need, beside <server>:read.
	Resources map[string][]string `json:"resources,omitempty"`
	Prompts   map[string][]string `json:"prompts,omitempty"`
	Catalog   Catalog             `json:"catalog"`
}

// Key implements Item.
func (s *Server) Key() string { return s.Name }

// Service returns where a server that has a URL is.
func (s *Server) Service() Service {
	return Service{URL: s.URL, Headers: s.Headers, AllowPrivate: s.AllowPrivate}
}

// DefaultTimeout is how long a call may run on a server that sets no timeout.
const DefaultTimeout = 10 * time.Minute

// CallTimeout returns how long a call may run.
func (s *Server) CallTimeout() time.Duration { return cmp.Or(time.Duration(s.Timeout), DefaultTimeout) }

// Target fingerprints where calls go, and with what credentials. It is not cheap: compute it once.
func (s *Server) Target() string {
	return s.OAuth.fingerprintWith(
		s.URL.Value,
		Values(s.Headers),
		s.Argv(),
		Values(s.Env),
		s.Dir,
		s.OAuth.Connect,
		s.OAuth.ClientID,
		s.OAuth.ClientSecret.Value,
		s.OAuth.Issuer,
		s.OAuth.Scopes,
	)
}

// Argv returns the command and its arguments as they run.
func (s *Server) Argv() []string {
	argv := make([]string, len(s.Command))
	for i, word := range s.Command {
		argv[i] = word.Value
	}
	return argv
}

// A Secret is a setting that may hold a credential. It prints as its template, never as its value.
type Secret struct {
	Value string `json:"value"`
	// Template is how it was written, such as "Bearer ${TOKEN}", if it came from the environment.
	Template string `json:"template,omitempty"`
}

func (s Secret) String() string { return cmp.Or(s.Template, "(hidden)") }

// Values returns the secrets' values by name.
func Values(secrets map[string]Secret) map[string]string {
	values := make(map[string]string, len(secrets))
	for name, secret := range secrets {
		values[name] = secret.Value
	}
	return values
}

// A ToolRule is what an admin says about the tools that a name or glob selects. Unset fields have no effect.
type ToolRule struct {
	Risk        Risk  `json:"risk,omitempty"`
	Destructive *bool `json:"destructive,omitzero"`
	Reversible  *bool `json:"reversible,omitzero"`
	// Effects and Affects tell approvers what the tool does outside, and to whom.
	Effects string `json:"effects,omitempty"`
	Affects string `json:"affects,omitempty"`
	// Scopes are all needed to use the tool, in place of <server>:read or <server>:write.
	Scopes []string `json:"scopes,omitempty"`
	// Resources are the types of resource that it needs as well, such as resource.contact.visible.
	Resources []string `json:"resources,omitempty"`
	// Bind names, by type of resource, the arguments that hold an id.
	// Sending 123 for a project needs the scope project:123.
	Bind map[string][]string `json:"bind,omitempty"`
	// Summary words a call in one line. Each {name} in it stands for that argument's value.
	Summary string `json:"summary,omitempty"`
	// Display says, by the name of an argument, what that argument holds.
	Display map[string]DisplayType `json:"display,omitempty"`
	Preview Preview                `json:"preview,omitzero"`
}
