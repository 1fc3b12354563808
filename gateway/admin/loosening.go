package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// BecomesAdmin ends the reason that is given for a new admin.
const BecomesAdmin = " becomes an admin"

// loosenings returns what about a change needs a second admin, where the tenant requires one.
func loosenings(before, after *snapshot.Snapshot) (reasons []string) {
	if before.Settings.SecondAdmin && !after.Settings.SecondAdmin {
		reasons = append(reasons, "no second admin is needed any more")
	}
	reasons = append(reasons, signOnLoosenings(before, after)...)
	for _, user := range after.Users {
		switch old := before.User(user.ID); {
		case !isAdmin(user):
		case !isAdmin(old) || old.Email != user.Email:
			reasons = append(reasons, user.Email+BecomesAdmin)
		case user.Operator && !old.Operator:
			reasons = append(reasons, user.Email+" becomes an operator")
		}
	}
	for _, agent := range after.Agents {
		if old := before.Agent(agent.ID); agent.Role == config.Admin && (old == nil || old.Role != config.Admin) {
			reasons = append(reasons, fmt.Sprintf("the agent %s gets the role admin", agent.Name))
		}
	}
	// One policy can loosen thousands of tools, all for one reason.
	tools := map[string][]string{}
	for _, shift := range Shifts(before, after) {
		for _, reason := range shift.Looser {
			tools[reason] = append(tools[reason], cmp.Or(shift.Tool, "prompts and resources")+" on "+shift.Server)
		}
	}
	const named = 10
	for _, reason := range slices.Sorted(maps.Keys(tools)) {
		names := tools[reason]
		if len(names) > named {
			names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
		}
		reasons = append(reasons, strings.Join(names, ", ")+": "+reason)
	}
	return reasons
}
