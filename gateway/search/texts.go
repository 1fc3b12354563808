package search

import "github.com/countersign-mcp/countersign/gateway/config"

// This file says how people and agents are found, so that every list and picker finds them alike.

// PersonTexts are a person's name, address, role and groups.
func PersonTexts(user *config.User) []string {
	return append([]string{user.Name, user.Email, string(user.Role)}, user.Groups...)
}

// AgentTexts are an agent's name and service role, and the texts of its user.
func AgentTexts(agent *config.Agent, user *config.User) []string {
	return append(PersonTexts(user), agent.Name, string(agent.Role))
}

// InGroup is Selects for a filter that names one of a person's groups.
func InGroup(filter string, user *config.User) bool {
	return Selects(filter, config.Everyone) || Selects(filter, user.Groups...)
}
