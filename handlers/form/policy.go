package form

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the forms that edit and remove a policy. The fields of the condition are in policy_condition.go.

// Policy returns the form that edits the policy with this id, or that creates one if the id is empty.
func Policy(id string) Form {
	f := Form{Edit: func(in *Input) {
		policy := config.ByID(in.Policies, id)
		if policy == nil {
			policy = &config.Policy{}
			in.Policies = append(in.Policies, policy)
		}
		*policy = *in.readPolicy(policy)
	}}
	if id != "" {
		f.Values = policyValues(id)
	}
	return f
}

// RemovePolicy returns the form that removes a policy, unless the policy has changed since it was shown.
func RemovePolicy(id string) Form {
	return Form{
		Values: policyValues(id),
		Edit: func(in *Input) {
			in.Policies = slices.DeleteFunc(in.Policies, func(policy *config.Policy) bool { return policy.ID == id })
		},
	}
}

// readPolicy returns the policy that the posted fields describe, to take the place of the stored one.
func (in *Input) readPolicy(stored *config.Policy) *config.Policy {
	policy := toolSelection(in.Posted)
	policy.Meta = stored.Meta
	policy.Name = in.name()
	in.At = config.Path{"policies", policy.Name}
	if policy.Name == "" {
		in.Refuse("name", "give the policy a name")
	}
	policy.Mode = in.mode()
	policy.When = in.readCondition(stored.When)
	policy.Exception = in.Bool("exception")
	in.readTerms(policy)
	policy.Tools = inOrderOf(stored.Tools, policy.Tools)
	policy.Approvers = inOrderOf(stored.Approvers, policy.Approvers)
	policy.Backups = inOrderOf(stored.Backups, policy.Backups)
	// This checkbox starts out ticked, so it is ignored, and not refused, wherever it has no meaning.
	canReplace := policy.Server != "" && policy.When != "" && !policy.Exception && policy.Confirmation.Holds()
	policy.ReplacesDefault = canReplace && in.Bool("replaces_default")
	return policy
}

// readTerms reads what the selected calls need. It ignores the fields that do not apply to the chosen confirmation,
// because the page hides those.
func (in *Input) readTerms(policy *config.Policy) {
	policy.Confirmation = config.Confirmation(in.Word("confirmation"))
	if policy.Confirmation == "" {
		in.Refuse("confirmation", "choose what these calls need")
	}
	if !policy.Confirmation.Holds() {
		return
	}
	policy.Approvers = Ticked[config.Approver](in, "approvers")
	policy.Notify = Ticked[string](in, "notify")
	policy.Backups = Ticked[config.Approver](in, "backups")
	policy.RemindAfter = in.Period("remind_after")
	policy.EscalateAfter = in.Period("escalate_after")
	policy.DecideWithin = in.Period("decide_within")
	policy.UseWithin = in.Period("use_within")
	if policy.Confirmation != config.AdminApproval {
		policy.SelfApproval = in.Maybe("self_approval")
	}
	if policy.Confirmation != config.Confirm {
		policy.StepUp = distinct[config.Method](in.Words("step_up"))
	}
	if text := in.Text("validity"); text != "" && policy.Confirmation != config.FourEyes {
		validity, err := config.ParseValidity(text)
		if err != nil {
			in.Refuse("validity", "%v", err)
		}
		policy.Validity = &validity
	}
}

// toolSelection returns a policy in which only the fields that select tools are set, from a form's values.
func toolSelection(values url.Values) *config.Policy {
	patterns := strings.Fields(strings.ReplaceAll(values.Get("patterns"), ",", " "))
	return &config.Policy{
		Server:      values.Get("server"),
		Tools:       distinct[string](slices.Concat(values["tools"], patterns)),
		Destructive: values.Get("destructive") == "true",
		MinRisk:     config.Risk(values.Get("min_risk")),
	}
}

// policyValues returns the Form.Values of the policy with this id.
func policyValues(id string) func(*snapshot.Snapshot) url.Values {
	return func(tenant *snapshot.Snapshot) url.Values {
		policy := config.ByID(tenant.Policies, id)
		if policy == nil {
			return nil
		}
		values := url.Values{
			"name":           {policy.Name},
			"mode":           {string(policy.Mode)},
			"server":         {policy.Server},
			"destructive":    BoolValue(policy.Destructive),
			"min_risk":       {string(policy.MinRisk)},
			"exception":      BoolValue(policy.Exception),
			"confirmation":   {string(policy.Confirmation)},
			"approvers":      TickedValues(policy.Approvers),
			"self_approval":  MaybeValue(policy.SelfApproval),
			"decide_within":  PeriodValue(policy.DecideWithin),
			"use_within":     PeriodValue(policy.UseWithin),
			"notify":         channelBoxes(tenant, policy.Notify),
			"backups":        TickedValues(policy.Backups),
			"remind_after":   PeriodValue(policy.RemindAfter),
			"escalate_after": PeriodValue(policy.EscalateAfter),
			// Without a condition this starts out ticked, in case the admin adds one.
			"replaces_default": BoolValue(policy.ReplacesDefault || policy.When == ""),
		}
		if len(policy.StepUp) > 0 {
			values.Set("step_up", stepUpValue(policy.StepUp))
		}
		if policy.Validity != nil {
			values.Set("validity", policy.Validity.String())
		}
		setTools(values, policy.Tools)
		setCondition(tenant, values, policy.When)
		return values
	}
}

// stepUpValue spells a list of methods as the options of the field "step_up" do. A passkey always counts.
func stepUpValue(methods []config.Method) string {
	names := []string{string(config.Passkey)}
	for _, method := range []config.Method{config.TOTP, config.Password} {
		if slices.Contains(methods, method) {
			names = append(names, string(method))
		}
	}
	return strings.Join(names, " ")
}

// setTools puts exact names into the checkboxes "tools", and globs into the text field "patterns".
func setTools(values url.Values, tools []string) {
	var names, globs []string
	for _, tool := range tools {
		if config.IsGlob(tool) {
			globs = append(globs, tool)
		} else {
			names = append(names, tool)
		}
	}
	values["tools"] = names
	values.Set("patterns", strings.Join(globs, ", "))
}

// PrefillPolicy copies the suggestions in a link's query into an opened form.
// The parameters are named as in the YAML file, and a list is a repeated parameter.
func PrefillPolicy(tenant *snapshot.Snapshot, values, query url.Values) {
	condition, _ := conditionOf(tenant, values) // the rows of a stored condition have no faults
	isNew := !values.Has(Seen)
	if isNew {
		values["replaces_default"] = BoolValue(true)
	}
	query = maps.Clone(query)
	delete(query, Seen)
	maps.Copy(values, query)
	if query.Has("tools") {
		setTools(values, query["tools"])
	}
	if query.Has("when") {
		condition = query.Get("when")
	}
	setCondition(tenant, values, condition)
}

// SelectToolsWithArguments narrows a form's tools to those that have every argument which its condition reads.
func SelectToolsWithArguments(tenant *snapshot.Snapshot, values url.Values) {
	policy := toolSelection(values)
	policy.When, _ = conditionOf(tenant, values) // the preview reports the rows that are at fault
	if tools := impact.ToolsWithArguments(tenant, policy); tools != nil {
		setTools(values, tools)
	}
}
