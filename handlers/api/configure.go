package api

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views"
)

// This file exports and applies the configuration, and lists the changes that await an admin.

const (
	yamlType     = "application/yaml"
	maxYAMLBytes = 2 << 20
)

// yamlContent describes a body that is a configuration file.
func yamlContent() map[string]*huma.MediaType {
	return map[string]*huma.MediaType{yamlType: {Schema: &huma.Schema{Type: huma.TypeString}}}
}

func sendsYAML(_ huma.API, op *huma.Operation) {
	op.Responses["200"] = &huma.Response{Description: "A file that apply takes, without secrets.", Content: yamlContent()}
}

type exportOutput struct {
	ContentType string `header:"Content-Type" hidden:"true"`
	Body        []byte
}

func (a *API) export(ctx context.Context, actor access.Actor, _ *struct{}) (*exportOutput, error) {
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	text, err := manifest.Export(tenant)
	if err != nil {
		return nil, err
	}
	return &exportOutput{ContentType: yamlType, Body: text}, nil
}

func takesYAML(described huma.API, op *huma.Operation) {
	op.MaxBodyBytes = maxYAMLBytes
	op.Description += " The body is the file. If any part of it loosens a gate, adds a destination or widens access, " +
		"nothing changes until an admin agrees in the console, and the answer is 202."
	schema := described.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[Applied](), true, "")
	op.Responses["202"] = &huma.Response{
		Description: "Nothing has changed yet. The change awaits an admin.",
		Content:     map[string]*huma.MediaType{"application/json": {Schema: schema}},
	}
}

type applyInput struct {
	DryRun  bool   `query:"dryRun" doc:"Only report what would change."`
	Prune   bool   `query:"prune" doc:"Also remove what a file created and this one does not list."`
	RawBody []byte `contentType:"application/yaml"`
}

// Applied is the report on a file.
//
//nolint:lll // a struct tag cannot be wrapped
type Applied struct {
	Outcome string `json:"outcome" enum:"unchanged,applied,pending,would_apply,would_wait" doc:"The last two are those of a dry run."`
	// WaitsFor is empty unless the outcome is pending or would_wait.
	WaitsFor []string  `json:"waitsFor" doc:"Why the change needs an admin."`
	Referral *Referral `json:"referral,omitzero" doc:"The pending change, with the page on which an admin agrees."`
	admin.Report
}

type applyOutput struct {
	Status   int
	Location string `header:"Location" doc:"The page of the pending change, if there is one."`
	Body     Applied
}

func (a *API) apply(ctx context.Context, actor access.Actor, in *applyInput) (*applyOutput, error) {
	if err := a.applying.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.applying.Release(1)
	file, err := a.parseFile(ctx, actor, in.RawBody)
	if err != nil {
		return nil, err
	}
	proposal := &admin.Proposal{Edit: file.Edit(in.Prune), DryRun: in.DryRun}
	result, err := a.Admin.Apply(ctx, actor, proposal)
	if problems, ok := errors.AsType[admin.Problems](err); ok {
		return nil, problemOfFile(file.Explain(problems))
	}
	referred, isPending := errors.AsType[admin.ReferredError](err)
	if isPending {
		result = referred.Result
	} else if err != nil {
		return nil, err
	}

	out := &applyOutput{Status: http.StatusOK}
	out.Body.Report = *admin.NewReport(proposal, result, file.Explain, a.Query.Now())
	out.Body.WaitsFor = result.WaitsFor
	switch {
	case isPending:
		out.Status = http.StatusAccepted
		out.Body.Outcome = "pending"
		stored, err := a.Query.Referral(ctx, actor, referred.ID)
		if err != nil {
			return nil, err
		}
		out.Body.Referral = new(a.referralOf(stored.ReferralRow))
		out.Location = out.Body.Referral.URL
	case !out.Body.Drift:
		out.Body.Outcome = "unchanged"
	case !in.DryRun:
		out.Body.Outcome = "applied"
	case len(result.WaitsFor) > 0:
		out.Body.Outcome = "would_wait"
	default:
		out.Body.Outcome = "would_apply"
	}
	return out, nil
}

// parseFile reads a file for the token's tenant. The file gets no environment and no folder.
func (a *API) parseFile(ctx context.Context, actor access.Actor, text []byte) (*manifest.File, error) {
	file, err := manifest.Parse(text, manifest.Source{Name: "body"})
	if err != nil {
		return nil, problemOfFile(strings.Split(err.Error(), "\n"))
	}
	tenant, err := a.Admin.Configuration(ctx, actor)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(file.Tenant, tenant.Name) {
		const message = "The file is for the tenant %.100q, and this token for %q. The file's key tenant decides."
		return nil, fault.New(fault.Forbidden, message, file.Tenant, tenant.Name).On("tenant")
	}
	return file, nil
}

// problemOfFile returns the answer for a file that has mistakes, each of which is a line of text.
func problemOfFile(lines []string) error {
	const maxListed = 200
	var details []error
	for _, line := range lines[:min(len(lines), maxListed)] {
		details = append(details, &huma.ErrorDetail{Location: "body", Message: line})
	}
	return huma.Error422UnprocessableEntity("Nothing was changed. The first problem is: "+lines[0], details...)
}

// A Referral is a change that is not made until an admin agrees to it.
type Referral struct {
	ID          string    `json:"id"`
	URL         string    `json:"url" doc:"The page on which an admin agrees to it, or discards it."`
	AuthorName  string    `json:"authorName"`
	APIToken    string    `json:"apiToken,omitzero" doc:"The name of the token that asked for it."`
	SecondAdmin bool      `json:"secondAdmin" doc:"Whether the admin who agrees must be another than its author."`
	Reasons     []string  `json:"reasons"`
	CreatedAt   time.Time `json:"createdAt"`
	Expired     bool      `json:"expired"`
}

func (a *API) referralOf(row query.ReferralRow) Referral {
	return Referral{
		ID:          row.ID,
		URL:         a.link(views.ReferralURL(row.ID)),
		AuthorName:  row.Author,
		APIToken:    row.APIToken,
		SecondAdmin: !row.AnyAdmin,
		Reasons:     row.Reasons,
		CreatedAt:   row.CreatedAt.UTC(),
		Expired:     row.Expired,
	}
}

func (a *API) listReferrals(ctx context.Context, actor access.Actor, in *Paging) (*answer[Page[Referral]], error) {
	rows, err := a.Query.Referrals(ctx, actor)
	if err != nil {
		return nil, err
	}
	var referrals []Referral
	for _, row := range rows {
		referrals = append(referrals, a.referralOf(row))
	}
	return pageByKey(referrals, func(r Referral) string { return r.ID }, *in)
}
