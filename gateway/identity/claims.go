package identity

import (
	"cmp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// Claims are what a provider says of a person.
type Claims struct {
	Subject, Name string
	// VerifiedEmail is in the form that config.NormalEmail gives. It is empty unless the provider has verified it.
	VerifiedEmail string
	// Values are those of the claim that roles and groups are mapped from.
	Values []string
}

// A claimSet is the body of an ID token, or the answer of the UserInfo endpoint.
type claimSet map[string]any

func (c claimSet) text(name string) string {
	text, _ := c[name].(string)
	return text
}

// find takes a name as it stands, since some are URLs, and otherwise as a path with dots.
func (c claimSet) find(name string) any {
	if value, ok := c[name]; ok {
		return value
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := c[outer].(map[string]any); ok {
		return claimSet(inner).find(rest)
	}
	return nil
}

// verifiedEmail also takes xms_edov, which Microsoft Entra sends in place of email_verified. Some providers quote their booleans.
func (c claimSet) verifiedEmail() string {
	verified, given := c["email_verified"]
	if !given {
		verified = c["xms_edov"]
	}
	// Lower case turns the Kelvin sign into a k, and would so make one address of two.
	email := config.NormalEmail(c.text("email"))
	if verified != true && verified != "true" || len(email) != len(strings.TrimSpace(c.text("email"))) {
		return ""
	}
	return email
}

func mapsClaims(s *config.SignOn) bool { return len(s.Roles)+len(s.Groups) > 0 }

// suffices reports whether the UserInfo endpoint has nothing to add.
func (c claimSet) suffices(s *config.SignOn) bool {
	return c.verifiedEmail() != "" && (!mapsClaims(s) || c.find(s.ClaimName()) != nil)
}

func readClaims(s *config.SignOn, token, userInfo claimSet) (Claims, error) {
	said := Claims{
		Subject: token.text("sub"), VerifiedEmail: cmp.Or(token.verifiedEmail(), userInfo.verifiedEmail()),
		Name: strings.Join(strings.Fields(cmp.Or(token.text("name"), userInfo.text("name"))), " "),
	}
	claim := token.find(s.ClaimName())
	if claim == nil {
		claim = userInfo.find(s.ClaimName())
	}
	switch claim := claim.(type) {
	case string:
		said.Values = []string{claim}
	case []any:
		for _, value := range claim {
			if text, ok := value.(string); ok {
				said.Values = append(said.Values, text)
			}
		}
	default:
		// To read these as "no groups" would take away what the person still has.
		if mapsClaims(s) && (claim != nil || token.find("_claim_names."+s.ClaimName()) != nil) {
			return said, fault.New(fault.Unavailable, "The provider did not send the claim %q as text or as a list. "+
				"Some leave it out for a person in too many groups. Ask an admin.", s.ClaimName())
		}
	}
	return said, nil
}
