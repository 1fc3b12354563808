package form

import (
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/policy/rows"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file reads and writes the fields of a policy's condition. A condition is stored as CEL.
// The form shows it either as CEL or as rows, each of which has a subject, an operator and a value.

// subjectsOf returns the arguments of the tools that a form selects, followed by the facts about the requester.
func subjectsOf(tenant *snapshot.Snapshot, values url.Values) page.Subjects {
	selection := toolSelection(values)
	find := func() page.Subjects { return findSubjects(tenant, selection) }
	// A new policy selects every tool, and so takes the longest.
	if selection.Server == "" && len(selection.Tools) == 0 && !selection.Destructive && selection.MinRisk == "" {
		return snapshot.Memo(tenant, allSubjectsKey{}, find)
	}
	return find()
}

// allSubjectsKey is a key of snapshot.Memo.
type allSubjectsKey struct{}

func findSubjects(tenant *snapshot.Snapshot, selection *config.Policy) page.Subjects {
	var schemas []wire.Object
	for _, tool := range tenant.Selected(selection) {
		definition, _ := wire.ParseObject(tool.JSON) // it was parsed when it was pinned
		schemas = append(schemas, definition.Object("inputSchema"))
	}
	return append(rows.Arguments(schemas), rows.Requester...)
}

// readCondition returns the posted condition as CEL. If the rows mean the same as the stored condition, it returns
// the stored text, because even a different spelling would revoke the policy's open requests.
func (in *Input) readCondition(stored string) string {
	if page.WrittenInCEL(in.Posted) {
		return in.Text("when")
	}
	source, faults := conditionOf(in.Stored, in.Posted)
	for _, rowFault := range faults {
		in.Refuse(rowFault.Field, "%s", rowFault.Message)
	}
	if storedRows, ok := rows.Parse(stored); ok && storedRows.CEL() == source {
		return stored
	}
	return source
}

// conditionOf returns a form's condition as CEL. A row that cannot be read is left out, and gives a fault.
func conditionOf(tenant *snapshot.Snapshot, values url.Values) (source string, faults []*fault.Error) {
	if page.WrittenInCEL(values) {
		return strings.TrimSpace(unixLines(values.Get("when"))), nil
	}
	subjects := subjectsOf(tenant, values)
	condition := rows.Rows{Any: values.Get("join") == "any"}
	for i := range page.MaxConditionRows {
		subjectField, operatorField, valueField := page.RowFields(i)
		subject := rows.Subject(values.Get(subjectField))
		typed := values.Get(valueField)
		if subject == "" && strings.TrimSpace(typed) == "" {
			continue
		}
		row, err := rows.Read(subject, subjects.Kind(subject), rows.Operator(values.Get(operatorField)), typed)
		if err != nil {
			faults = append(faults, faultOfRow(err).On(valueField))
			continue
		}
		correctLetterCase(tenant, row)
		if err := policy.CheckCondition(row.CEL()); err != nil {
			faults = append(faults, faultOfRow(err).On(valueField))
			continue
		}
		condition.List = append(condition.List, row)
	}
	return condition.CEL(), faults
}

// faultOfRow rewords an error for a person who sees a row and not the CEL that was made from it.
func faultOfRow(err error) *fault.Error {
	message, _, _ := strings.Cut(err.Error(), ", at column ")
	message = strings.Replace(message, "invalid matches argument", "this is not a regular expression", 1)
	return fault.New(fault.Invalid, "%s", Sentence(message))
}

// correctLetterCase gives the users, agents, roles and groups that a row names the letter case of the configuration.
// It changes the row's values in place.
func correctLetterCase(tenant *snapshot.Snapshot, row rows.Row) {
	var known []string
	switch row.Subject {
	case rows.User:
		known = config.Names(tenant.Users)
	case rows.Agent:
		known = config.Names(tenant.Agents)
	case rows.Role:
		known = TickedValues(config.Roles)
	case rows.Groups:
		known = admin.GroupNames(&tenant.Tenant)
	default:
		return
	}
	for i, value := range row.Values {
		match := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, value.Text) })
		if match >= 0 {
			row.Values[i].Text = known[match]
		}
	}
}

// setCondition writes a condition into a form: as rows if those would give it back unchanged, and otherwise as CEL.
func setCondition(tenant *snapshot.Snapshot, values url.Values, source string) {
	if parsed, ok := rows.Parse(source); ok {
		setRows(tenant, values, parsed)
		readBack, faults := conditionOf(tenant, values)
		if readBack == parsed.CEL() && faults == nil {
			return
		}
	}
	setCEL(tenant, values, source)
}

// setCEL writes a condition into a form as CEL, and clears the rows.
func setCEL(tenant *snapshot.Snapshot, values url.Values, source string) {
	setRows(tenant, values, rows.Rows{})
	values.Del("join")
	values.Set("written_in", "cel")
	values.Set("when", source)
}

// setRows writes a condition into a form as rows, and clears the CEL and the rows that are left over.
func setRows(tenant *snapshot.Snapshot, values url.Values, condition rows.Rows) {
	values.Del("when")
	values.Set("written_in", "rows")
	values.Set("join", "all")
	if condition.Any {
		values.Set("join", "any")
	}
	subjects := subjectsOf(tenant, values)
	for i := range page.MaxConditionRows {
		subjectField, operatorField, valueField := page.RowFields(i)
		if i >= len(condition.List) {
			values[subjectField] = nil
			values[operatorField] = nil
			values[valueField] = nil
			continue
		}
		row := condition.List[i]
		values.Set(subjectField, string(row.Subject))
		values.Set(operatorField, string(row.Operator))
		values.Set(valueField, row.Typed(subjects.Kind(row.Subject)))
	}
}

// SwitchCondition turns a form's rows into CEL, or its CEL into rows.
// If something would be lost, it leaves the condition as it is and returns the reasons.
func SwitchCondition(tenant *snapshot.Snapshot, values url.Values) []*fault.Error {
	source, faults := conditionOf(tenant, values)
	if faults != nil {
		return faults
	}
	if !page.WrittenInCEL(values) {
		setCEL(tenant, values, source)
		return nil
	}
	setCondition(tenant, values, source)
	if page.WrittenInCEL(values) {
		const message = "Rows cannot express this condition. Clear it to start again with rows."
		return []*fault.Error{fault.New(fault.Invalid, message).On("when")}
	}
	return nil
}
