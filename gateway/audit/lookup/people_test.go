package lookup_test

import (
	"fmt"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These records are as earlier versions wrote them: a removal has the person's address and name, and not their id.

func created(email, name string) audit.Event {
	settings := fmt.Appendf(nil, `{"email":%q,"name":%q}`, email, name)
	return audit.Event{Event: "user.created", Subject: "user " + email, After: settings}
}

func deleted(email, name string) audit.Event {
	return audit.Event{Event: "user.deleted", Subject: "user " + email, Before: created(email, name).After}
}

func acts(id, name string) audit.Event {
	return audit.Event{Event: audit.Denied, UserID: id, UserName: name}
}

func TestARemovalWithoutAnIDIsMatchedOnlyIfOneAccountFits(t *testing.T) {
	tenant := gatewaytest.New(t)
	present := tenant.AddUser("sam@present.example", "employee")
	tenant.Record(
		// Two people of one name, of whom the first is gone before the second's last record.
		created("sam@a.example", "Sam"), created("sam@b.example", "Sam"),
		acts("usr_a", "Sam"), acts("usr_b", "Sam"), acts(present.ID, "Sam"), acts("cli:Sam", "Sam"),
		deleted("sam@a.example", "Sam"), acts("usr_b", "Sam"), deleted("sam@b.example", "Sam"),
		audit.Event{Event: audit.ToolExecuted, UserID: "usr_b", UserName: "Sam"},
		// One address with two accounts in turn, the first with no name.
		created("kim@example.com", ""), acts("usr_k1", "kim@example.com"), deleted("kim@example.com", ""),
		created("kim@example.com", "Kim"), acts("usr_k2", "Kim"), deleted("kim@example.com", "Kim"),
		// The first admin's account has no record of its creation.
		acts("usr_root", "Root"), deleted("root@example.com", "Root"),
		// Nothing tells these two apart.
		created("lee@a.example", "Lee"), created("lee@b.example", "Lee"), acts("usr_l1", "Lee"), acts("usr_l2", "Lee"),
		deleted("lee@a.example", "Lee"), deleted("lee@b.example", "Lee"),
	)
	var found []string
	for _, p := range assert.Must(lookup.NewIndex(tenant.DB).RemovedPeople(t.Context(), tenant.ID)) {
		found = append(found, p.Email+"="+p.ID)
	}
	assert.Items(t, "removed people", found, "sam@a.example=usr_a", "sam@b.example=usr_b",
		"kim@example.com=usr_k1", "kim@example.com=usr_k2", "root@example.com=usr_root", "lee@a.example=", "lee@b.example=")
}
