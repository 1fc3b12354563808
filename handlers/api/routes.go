package api

import (
	"net/http"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has the route table, which lists every URL of the API with the scope that it needs.

// A route is one operation of the API. Its path is below Prefix, and its id names it in generated clients.
type route struct {
	method, path string
	scope        config.APIScope
	id, summary  string
	handler      handler
}

const (
	get  = http.MethodGet
	post = http.MethodPost

	read      = config.ReadScope
	stop      = config.StopScope
	configure = config.ConfigureScope
)

func (a *API) routes() []route {
	return []route{
		{get, "/requests", read, "listRequests", "List requests, newest first", handle(a.listRequests)},
		{get, "/requests/{id}", read, "getRequest", "Read a request and its decisions", handle(a.getRequest)},
		{get, "/grants", read, "listGrants", "List the grants that are in force", handle(a.listGrants)},
		{get, "/audit", read, "listRecords", "Search the audit log, newest first", handle(a.listRecords)},
		{get, "/audit/{seq}", read, "getRecord", "Read one record of the log", handle(a.getRecord)},
		{get, "/ledger", read, "listConsents", "Search the consent ledger, newest first", handle(a.listConsents)},
		{get, "/insights", read, "getInsights", "Read the figures of a period", handle(a.getInsights)},
		{get, "/insights/observed", read, "getObserved", "Read what enforcing would cost", handle(a.getObserved)},
		{get, "/anomalies", read, "listAnomalies", "List anomalies, newest first", handle(a.listAnomalies)},
		{get, "/pauses", read, "listPauses", "List the pauses that hold", handle(a.listPauses)},
		{get, "/servers", read, "listServers", "List servers", handle(a.listServers)},
		{get, "/people", read, "listPeople", "List people", handle(a.listPeople)},
		{get, "/agents", read, "listAgents", "List agents", handle(a.listAgents)},
		{get, "/tokens", read, "listTokens", "List agents' tokens and OAuth authorizations", handle(a.listTokens)},
		{get, "/api-tokens", read, "listApiTokens", "List API tokens", handle(a.listAPITokens)},
		{get, "/referrals", read, "listReferrals", "List the changes that await an admin", handle(a.listReferrals)},

		{post, "/pause", stop, "pause", "Pause all servers, or one", handle(a.pause)},
		{post, "/requests/{id}/revoke", stop, "revokeRequest", "Revoke an unused approval", handle(a.revokeRequest)},
		{post, "/grants/{id}/revoke", stop, "revokeGrant", "Revoke a grant", handle(a.revokeGrant)},
		{post, "/people/{id}/disable", stop, "disablePerson", "End a person's access", handle(a.disablePerson)},
		{post, "/agents/{id}/disable", stop, "disableAgent", "Disable an agent", handle(a.disableAgent)},
		{post, "/tokens/{id}/revoke", stop, "revokeToken", "Revoke an agent's token", handle(a.revokeToken)},
		{post, "/api-tokens/{id}/revoke", stop, "revokeApiToken", "Revoke an API token", handle(a.revokeAPIToken)},

		{get, "/export", configure, "exportConfiguration", "Export the configuration", handle(a.export, sendsYAML)},
		{post, "/apply", configure, "applyConfiguration", "Apply a YAML file", handle(a.apply, takesYAML)},
	}
}

// A Route is a row of the route table, for the tests that visit each one.
type Route struct {
	// Path starts with Prefix, and has its parameters in braces.
	Method, Path string
	Scope        config.APIScope
}

// Routes returns the route table.
func Routes() (table []Route) {
	for _, r := range new(API).routes() {
		table = append(table, Route{Method: r.method, Path: Prefix + r.path, Scope: r.scope})
	}
	return table
}
