package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

func TestImpossibleAgreesWithTheRequirementAmongAllPeople(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	approvers := []config.Approver{config.Requester, "group:a", "group:b", "p0@example.com", "p1@example.com"}
	some := func() []config.Approver {
		start := r.IntN(len(approvers))
		return approvers[start:min(len(approvers), start+r.IntN(3))]
	}
	confirmations := []config.Confirmation{config.Confirm, config.StepUp, config.AdminApproval, config.FourEyes}
	roles := []config.Role{config.Admin, config.Employee, config.Employee, config.Viewer}
	answers := map[bool]int{}
	for range 300 {
		tenant := &config.Tenant{}
		for i := range 4 {
			tenant.Users = append(tenant.Users, &config.User{
				Meta: config.Meta{ID: fmt.Sprint("usr_", i)}, Email: fmt.Sprintf("p%d@example.com", i),
				Role: roles[r.IntN(len(roles))], Groups: []string{[]string{"a", "b"}[r.IntN(2)]}, Disabled: r.IntN(6) == 0,
			})
		}
		s := snapshot.Unsaved(tenant)
		for range 10 {
			quorum := policy.Quorum{RequesterID: s.Users[r.IntN(len(s.Users))].ID, OpenedAt: time.Unix(1, 0)}
			for range 1 + r.IntN(2) {
				quorum.Demands = append(quorum.Demands, policy.Demand{
					Confirmation: confirmations[r.IntN(len(confirmations))],
					Approvers:    some(), Backups: some(), EscalateAfter: 1, SelfApproval: r.IntN(2) == 0,
				})
			}
			got := s.Impossible(quorum)
			answers[got]++
			if got != quorum.Requirement(s.Users).Impossible {
				t.Fatalf("got %t for %+v", got, quorum)
			}
		}
	}
	if min(answers[true], answers[false]) < 100 {
		t.Errorf("the cases are too much alike: %v", answers)
	}
}
