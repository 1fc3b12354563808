package access

import "github.com/countersign-mcp/countersign/gateway/config"

// ReadsValuesOf reports whether a person may read what an agent sent and got back while it acted for a user.
// That is the user, unless a viewer or an external client, and admins. If userID is empty, it is only admins.
func ReadsValuesOf(person *config.User, userID string) bool {
	return Can(person, Administer) || Can(person, OwnAgents) && person.ID == userID
}
