package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
)

// This file gets the access tokens with which a mail channel signs in by XOAUTH2. They come from the client
// credentials grant, which is how Microsoft 365 lets a program send mail with no person signed in.

const (
	microsoftScope      = "https://outlook.office365.com/.default"
	microsoftURLExample = "https://login.microsoftonline.com/TENANT-ID/oauth2/v2.0/token"

	// renewBefore is how long before its end a token is replaced.
	renewBefore = 2 * time.Minute
	// longestTokenUse is how long a token is used at most, and also if its provider gave it no lifetime.
	longestTokenUse = time.Hour
)

var mailOAuthSettings = []Setting{
	{Key: KeyTokenURL, Label: "Token URL", Help: "For Microsoft 365, " + microsoftURLExample},
	{Key: KeyClientID, Label: "Client ID", Help: "Of an application with the permission SMTP.SendAsApp."},
	{Key: KeyClientSecret, Label: "Client secret", Help: "Its value, not its ID. " + secretHelp},
	{Key: KeyScope, Label: "Scope", Help: "Blank means " + microsoftScope},
}

// validateMailOAuth returns what is wrong with the settings of a channel that signs in by OAuth.
func validateMailOAuth(channel *config.Channel) []Problem {
	var problems []Problem
	refuse := func(key, message string) { problems = append(problems, problemAt(key, message)) }

	u, err := url.Parse(channel.OAuth.TokenURL)
	switch {
	case err != nil || !isSecureURL(u, channel.AllowPrivate):
		refuse(KeyTokenURL, "the token URL must be a whole https address, such as "+microsoftURLExample)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		refuse(KeyTokenURL, "the token URL is not kept secret, so it can have no user, query or fragment")
	case config.IsEntra(channel.OAuth.TokenURL) && !isOneTenantsTokenPath(u.Path):
		refuse(KeyTokenURL, "Microsoft's token URL must be like "+microsoftURLExample+
			", with your directory's ID or domain in place of TENANT-ID")
	}
	if channel.OAuth.ClientID == "" {
		refuse(KeyClientID, "OAuth needs a client ID")
	}
	if channel.OAuth.ClientSecret.Value == "" {
		refuse(KeyClientSecret, "OAuth needs a client secret")
	}
	if channel.Secret.Value != "" {
		refuse(mailSecretKey, "it signs in with a password or by OAuth, not both: remove one of them")
	}
	if channel.Plaintext {
		refuse(KeyTLS, "a token is never sent without TLS")
	}
	return problems
}

// isOneTenantsTokenPath reports whether a path is that of Microsoft's token endpoint for one directory.
// The endpoints that many directories share are for people's sign-ins.
func isOneTenantsTokenPath(path string) bool {
	tenant, rest, _ := strings.Cut(strings.Trim(strings.ToLower(path), "/"), "/")
	switch tenant {
	case "common", "organizations", "consumers", "tenant-id":
		return false
	default:
		return rest == "oauth2/v2.0/token"
	}
}

// A TokenCache keeps access tokens in memory until shortly before they end. Its zero value is ready for use.
type TokenCache struct {
	mu sync.Mutex
	// tokens are kept by the fingerprint of their whole channel, so none outlasts a change of it.
	tokens map[string]cachedToken
}

type cachedToken struct {
	value    string
	useUntil time.Time
}

// get returns the channel's token, or "" if it has none that is still good.
func (c *TokenCache) get(channel *config.Channel, now time.Time) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tokens, func(_ string, token cachedToken) bool { return !now.Before(token.useUntil) })
	return c.tokens[config.Fingerprint(channel)].value
}

func (c *TokenCache) put(channel *config.Channel, token cachedToken) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens == nil {
		c.tokens = map[string]cachedToken{}
	}
	c.tokens[config.Fingerprint(channel)] = token
}

// Forget makes the channel's next message get a new token.
func (c *TokenCache) Forget(channel *config.Channel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tokens, config.Fingerprint(channel))
}

// sendWithToken calls send with an access token. A token from the cache may have been revoked, or be older than a
// permission that the client now has. So if it is refused, send is called once more with a new one.
func sendWithToken(ctx context.Context, m *Message, send func(token string) error) *Failure {
	cached := m.Tokens.get(m.Channel, m.SentAt)
	if cached != "" {
		err := send(cached)
		if !isSignInRefusedForGood(err) {
			return mailFailure(m.Channel, err)
		}
		m.Tokens.Forget(m.Channel)
	}
	token, failure := fetchToken(ctx, m.Channel, m.SentAt)
	if failure != nil {
		return failure
	}
	err := send(token.value)
	if !isSignInRefusedForGood(err) {
		m.Tokens.put(m.Channel, token)
	}
	return mailFailure(m.Channel, err)
}

// fetchToken asks for a token. It reaches a private address only if the channel allows that, and follows no redirect.
func fetchToken(ctx context.Context, channel *config.Channel, now time.Time) (cachedToken, *Failure) {
	client := clientcredentials.Config{
		TokenURL:     channel.OAuth.TokenURL,
		ClientID:     channel.OAuth.ClientID,
		ClientSecret: channel.OAuth.ClientSecret.Value,
		Scopes:       strings.Fields(cmp.Or(channel.OAuth.Scope, microsoftScope)),
		AuthStyle:    oauth2.AuthStyleInParams,
	}
	checked := network.HTTPClient(channel.AllowPrivate, channel.OAuth.TokenURL)
	issued, err := client.Token(context.WithValue(ctx, oauth2.HTTPClient, checked))
	if err != nil {
		return cachedToken{}, tokenFailure(err)
	}
	use := longestTokenUse
	if !issued.Expiry.IsZero() {
		use = min(use, time.Until(issued.Expiry)-renewBefore) // The library has read the system's own clock.
	}
	return cachedToken{value: issued.AccessToken, useUntil: now.Add(use)}, nil
}

var (
	// oauthErrorCode and entraErrorCode match the only parts of a refusal that are shown. The rest may echo the secret.
	oauthErrorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,3}$`)
	entraErrorCode = regexp.MustCompile(`^AADSTS\d{4,8}`)

	entraCauses = map[string]string{
		"AADSTS7000215": "the client secret is wrong. Give its value, not its ID",
		"AADSTS7000222": "the client secret has expired",
		"AADSTS700016":  "that directory has no application with this client ID",
		"AADSTS90002":   "there is no such directory",
	}
)

// tokenFailure works out what an error of the token endpoint means for the next attempt.
func tokenFailure(err error) *Failure {
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		return &Failure{Cause: "the token URL could not be reached: " + unreached.Err.Error()}
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return &Failure{Cause: "the token URL's reply has no access token"}
	}
	status := refusal.Response.StatusCode
	cause := fmt.Sprintf("the token URL answered %d %s", status, http.StatusText(status))
	if oauthErrorCode.MatchString(refusal.ErrorCode) {
		cause += ": " + refusal.ErrorCode
	}
	code := entraErrorCode.FindString(refusal.ErrorDescription)
	if code != "" {
		cause += ", " + code
	}
	if entraCauses[code] != "" {
		cause += ": " + entraCauses[code]
	}
	wait := network.RetryAfter(refusal.Response.Header)
	temporary := wait > 0 || status >= 500 || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout ||
		refusal.ErrorCode == "temporarily_unavailable" || refusal.ErrorCode == "server_error"
	return &Failure{Cause: cause, Permanent: !temporary, RetryAfter: wait}
}
