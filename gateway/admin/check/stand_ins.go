package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file makes up people who stand in for those that an installation has and a file does not list.

// signOnStandIns returns people for the groups and the role admin, as far as sign-on fills them. Without them, a call
// that such people approve would count as one that nobody could approve.
func signOnStandIns(tenant *config.Tenant) []*config.User {
	if tenant.SignOn == nil {
		return nil
	}
	groups := append(slices.Sorted(maps.Keys(tenant.SignOn.Groups)), config.Everyone)
	users := standIns(groups, config.Manager)
	if len(tenant.SignOn.Roles[string(config.Admin)]) > 0 {
		users = append(users, standIns(groups, config.Admin)...)
	}
	return users
}

// comparisonStandIns adds people for the groups, and the role admin, for which the file lists nobody. Without them,
// letting such a group approve would seem to let nobody new approve.
func comparisonStandIns(tenant *config.Tenant) []*config.User {
	hasMembers := func(group string) bool { return len(admin.MembersOf(tenant, group)) > 0 }
	users := standIns(slices.DeleteFunc(admin.GroupNames(tenant), hasMembers), config.Manager)
	isAdmin := func(user *config.User) bool { return access.Can(user, access.Administer) }
	if !slices.ContainsFunc(tenant.Users, isAdmin) {
		users = append(users, standIns([]string{config.Everyone}, config.Admin)...)
	}
	return users
}

// standIns returns two people of a role for each group, since no demand takes more.
func standIns(groups []string, role config.Role) (users []*config.User) {
	for _, group := range groups {
		for _, article := range []string{"one", "another"} {
			// No real address or id has a space in it.
			name := fmt.Sprintf("%s %s in %s", article, role, group)
			users = append(users, &config.User{
				Meta: config.Meta{ID: name}, Email: name, Role: role, Groups: []string{group},
			})
		}
	}
	return users
}
