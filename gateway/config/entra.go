package config

import (
	"net/url"
	"slices"
	"strings"
)

// This file recognises Microsoft Entra, which sign-on, mail and connections to servers must treat in its own way.

// entraHosts are the hosts of Entra's issuers and endpoints, in each of its clouds.
var entraHosts = []string{
	"login.microsoftonline.com", "login.microsoftonline.us", "login.partner.microsoftonline.cn",
	"login.chinacloudapi.cn", "login.microsoft.com", "login.windows.net", "sts.windows.net", "sts.chinacloudapi.cn",
}

// entraExternalID ends the host of each directory that an organisation keeps for its customers.
const entraExternalID = ".ciamlogin.com"

// IsEntra reports whether a URL is at one of Entra's hosts.
func IsEntra(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	return slices.Contains(entraHosts, host) || strings.HasSuffix(host, entraExternalID)
}
