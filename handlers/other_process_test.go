package handlers_test

import (
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// The reads for a page share one check of the configuration's version. Each page must still make that check.
func TestARequestsPageFollowsAChangeByAnotherProcess(t *testing.T) {
	s := newSite(t)
	person := s.signedIn(second)
	path := "/requests/" + s.Bot.Refund(`{"amount":1}`).ID
	otherProcess := *s.Tenant
	otherProcess.Cache = snapshot.NewCache(s.DB)
	setGroups := func(groups ...string) {
		otherProcess.Edit(func(t *config.Tenant) { config.Find(t.Users, second).Groups = groups })
	}
	for _, page := range []string{path, path + "/status"} {
		setGroups("finance")
		person.get(page).shows(http.StatusOK)
		setGroups()
		person.get(page).shows(http.StatusNotFound)
	}
}
