package oauth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/network"
)

// This file finds out who a client is. There are three kinds: one that has registered itself, one whose id is the URL
// of its metadata document, and one that an admin has listed with its redirect URIs.

const (
	// maxMetadataSize bounds a registration, a metadata document and a request for tokens, in bytes.
	maxMetadataSize = 16 << 10
	// maxRegisteredSize bounds the name and redirect URIs that a client's id carries, in bytes.
	maxRegisteredSize = 1024
	fetchTimeout      = 5 * time.Second
	fetchesPerSecond  = 10
)

// metadata is what a client says of itself, as far as the gateway uses it.
type metadata struct {
	ClientID     string   `json:"client_id"`
	Name         string   `json:"client_name,omitzero"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
	AuthMethods  []string `json:"token_endpoint_auth_methods_supported,omitzero"`
}

// shownName returns the client's name on one line, and short enough to show.
func (m metadata) shownName() string {
	return audit.Clip(strings.Join(strings.Fields(m.Name), " "), 80)
}

// register returns the id of a client: a signature, a dot, and what was signed. Nothing is stored, and
// a client that registers again gets the same id, so that what admins say of it holds for every copy.
func (s *Service) register(m metadata) (string, *Error) {
	if len(m.RedirectURIs) == 0 {
		return "", refuse(invalidRedirect, "redirect_uris must list at least one URI")
	}
	var uris []string
	for _, uri := range m.RedirectURIs {
		if _, err := config.ParseRedirect(uri); err != nil {
			return "", refuse(invalidRedirect, "%.200s cannot be a redirect URI: %v", uri, err)
		}
		uris = append(uris, withoutLoopbackPort(uri))
	}
	slices.Sort(uris)
	lines := m.shownName() + "\n" + strings.Join(slices.Compact(uris), "\n")
	if len(lines) > maxRegisteredSize {
		return "", refuse(invalidMetadata, "client_name and redirect_uris may have %d bytes together", maxRegisteredSize)
	}
	return s.sign([]byte(lines)), nil
}

// sign returns the client id for a registration. The lines are its name, and then its redirect URIs.
func (s *Service) sign(lines []byte) string {
	mac := hmac.New(sha256.New, s.db.Keys.DeriveLasting("oauth client"))
	mac.Write(lines)
	signature := hex.EncodeToString(mac.Sum(nil)[:16])
	return config.RegisteredClient + signature + "." + base64.RawURLEncoding.EncodeToString(lines)
}

// registered returns the metadata in an id that register gave out, or false for any other id. The ClientID that it
// returns is only the part before the dot, which is what admins and the log see.
func (s *Service) registered(clientID string) (metadata, bool) {
	short, encoded, _ := strings.Cut(clientID, ".")
	signed, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || !hmac.Equal([]byte(s.sign(signed)), []byte(clientID)) {
		return metadata{}, false
	}
	lines := strings.Split(string(signed), "\n")
	return metadata{ClientID: short, Name: lines[0], RedirectURIs: lines[1:]}, true
}

// Registration returns the name and the redirect URIs that a client's whole id carries, if it was given out here.
func (s *Service) Registration(clientID string) (name string, redirectURIs []string) {
	m, _ := s.registered(strings.TrimSpace(clientID))
	return m.Name, m.RedirectURIs
}

// withoutLoopbackPort removes the port of a loopback URI, because a local program listens on whichever port is free.
// It returns any other URI unchanged.
func withoutLoopbackPort(uri string) string {
	u, err := config.ParseRedirect(uri)
	if err != nil || !config.IsLoopback(u) {
		return uri
	}
	u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
	return u.String()
}

// A NotAdmittedError says that admins have blocked a client, or have not listed it.
type NotAdmittedError struct {
	ClientID, Name string
	// SentID is the id as the client sent it, from which an admin's form can tell what it registered.
	SentID  string
	Blocked bool
}

func (e *NotAdmittedError) Error() string { return "admins do not allow the client " + e.ClientID }

// identify returns the metadata of a client, and fetches its document if it has one. If the tenant does not allow the
// client, the error is a *NotAdmittedError.
func (s *Service) identify(ctx context.Context, tenant *config.Tenant, userID, clientID string) (metadata, error) {
	m, registered := s.registered(clientID)
	if !registered {
		m.ClientID = clientID
	}
	listed := config.Find(tenant.Clients, m.ClientID)
	hasDocument := strings.HasPrefix(clientID, config.DocumentClient)
	switch {
	case hasDocument:
		if err := config.CheckDocumentURL(clientID); err != nil {
			return m, fault.New(fault.Invalid, "The client's id cannot be the URL of its document: %v.", err)
		}
	case registered: // Its id has given its metadata.
	case listed != nil && len(listed.RedirectURIs) > 0:
		m.Name = listed.Name
		m.RedirectURIs = listed.RedirectURIs
	default:
		return m, fault.New(
			fault.Invalid,
			"This gateway does not know the client's id. "+
				"Remove the gateway from the client and add it again, so that it registers anew.",
		)
	}
	if !tenant.Admits(m.ClientID) {
		return m, &NotAdmittedError{ClientID: m.ClientID, Name: m.Name, SentID: clientID, Blocked: listed != nil}
	}
	if !hasDocument {
		return m, nil
	}
	if !s.documentFetches.Allow(userID, fetchesPerSecond, s.db.Now()) {
		return m, fault.New(fault.Throttled, "More than %d clients' documents were asked for in a second. Try again.",
			fetchesPerSecond)
	}
	m, err := fetchDocument(ctx, clientID, listed)
	if err != nil {
		return m, fault.New(fault.Invalid, "The client's document at %s cannot be used: %v.", clientID, err)
	}
	return m, nil
}

// fetchDocument reads a client ID metadata document. Its errors quote nothing that was fetched. Listed is nil
// unless an admin has listed the client.
func fetchDocument(ctx context.Context, clientID string, listed *config.Client) (m metadata, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, clientID, nil)
	if err != nil {
		return m, err
	}
	request.Header.Set("Accept", "application/json")
	client := network.HTTPClient(false)
	if listed != nil {
		client = network.HTTPClient(listed.AllowPrivate, clientID)
	}
	response, err := client.Do(request)
	if errors.Is(err, network.ErrProxy) {
		return m, network.ProxyFailure(err)
	}
	if errors.Is(err, network.ErrPrivate) {
		return m, network.ErrPrivate
	}
	if err != nil {
		return m, fmt.Errorf("its host did not answer over HTTPS, with a valid certificate, within %s", fetchTimeout)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMetadataSize+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return m, fmt.Errorf("its host answered with the status %d", response.StatusCode)
	case err != nil:
		return m, fmt.Errorf("it did not arrive whole within %s", fetchTimeout)
	case len(body) > maxMetadataSize:
		return m, fmt.Errorf("it is larger than the limit of %d KiB", maxMetadataSize>>10)
	case json.Unmarshal(body, &m) != nil:
		return m, errors.New("it is not a JSON object of client metadata")
	case m.ClientID != clientID:
		return m, errors.New("its client_id is not its own URL")
	case m.shownName() == "" || len(m.RedirectURIs) == 0:
		return m, errors.New("it lacks client_name or redirect_uris")
	case m.AuthMethod != "" && m.AuthMethod != "none" && !slices.Contains(m.AuthMethods, "none"):
		// This client expects to be authenticated, which the gateway does not do for clients.
		return m, errors.New(`its token_endpoint_auth_method is not "none"`)
	}
	return m, nil
}
