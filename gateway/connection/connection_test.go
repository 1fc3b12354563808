package connection_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// A world has one server, which is its own provider. That takes each refresh token once.
type world struct {
	*gatewaytest.Tenant
	t        *testing.T
	admin    access.Actor
	server   *config.Server
	issued   atomic.Int64
	down     atomic.Bool
	requests atomic.Int64
	// ahead moves the clock of every replica.
	ahead atomic.Int64
}

func newWorld(t *testing.T) *world {
	w := &world{Tenant: gatewaytest.New(t), t: t}
	site := httptest.NewServer(http.HandlerFunc(w.serve))
	t.Cleanup(site.Close)
	w.admin = w.Actor(w.AddUser("ops@example.com", config.Admin))
	w.server = &config.Server{Name: "crm", URL: config.Secret{Value: site.URL}, AllowPrivate: true, OAuth: config.ServerOAuth{Connect: config.ForAll}}
	w.AddServer(w.server)
	return w
}

func (w *world) serve(out http.ResponseWriter, r *http.Request) {
	w.requests.Add(1)
	switch refresh := r.PostFormValue("refresh_token"); {
	case w.down.Load():
		out.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/.well-known/oauth-authorization-server":
		fmt.Fprintf(out, `{"issuer":"%[1]s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
			"code_challenge_methods_supported":["S256"],"client_id_metadata_document_supported":true}`, w.server.URL.Value)
	case r.URL.Path != "/token":
		out.WriteHeader(http.StatusNotFound)
	case r.PostFormValue("resource") != w.server.URL.Value, refresh != "" && refresh != fmt.Sprint("refresh-", w.issued.Load()):
		http.Error(out, `{"error":"invalid_grant"}`, http.StatusBadRequest)
	default:
		fmt.Fprintf(out, `{"access_token":"access-%[1]d","refresh_token":"refresh-%[1]d","token_type":"Bearer","expires_in":"3600"}`, w.issued.Add(1))
	}
}

// A replica shares nothing with the others but the database.
type replica struct {
	*connection.Service
	w     *world
	db    *store.Store
	cache *snapshot.Cache
	close func() error
}

func (w *world) replica() *replica {
	db := must(store.Open(w.t.Context(), storetest.Place(w.t, w.DB.Dir), func() time.Time { return w.DB.Now().Add(time.Duration(w.ahead.Load())) }))
	r := &replica{w: w, db: db, cache: snapshot.NewCache(db), close: sync.OnceValue(db.Close)}
	w.t.Cleanup(func() { _ = r.close() })
	r.Service = connection.New(db, r.cache, must(url.Parse("https://gateway.example")), slog.New(slog.DiscardHandler))
	return r
}

func (r *replica) connect() {
	to := must(r.Begin(r.w.t.Context(), r.w.admin, "browser", "crm")).Query()
	if to.Get("client_id") != r.Document().ID || to.Get("redirect_uri") != r.Document().RedirectURIs[0] {
		r.w.t.Errorf("the request %v does not fit the document %+v", to, r.Document())
	}
	must(r.Finish(r.w.t.Context(), r.w.admin, "browser", url.Values{"state": to["state"], "code": {"1"}}))
}

func (r *replica) token() (string, error) {
	credential, err := r.Credential(r.w.t.Context(), r.w.ID, r.w.server, "anybody")
	if err != nil {
		return "", err
	}
	return credential.Token(r.w.t.Context())
}

func (r *replica) has(want string) {
	r.w.t.Helper()
	if got, err := r.token(); got != want {
		r.w.t.Errorf("got the token %q (%v), want %q", got, err, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestReplicasThatRaceRefreshOnce(t *testing.T) {
	w := newWorld(t)
	replicas := []*replica{w.replica(), w.replica(), w.replica()}
	replicas[0].connect()
	for round := 1; round <= 5; round++ {
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() { replicas[i%3].has(fmt.Sprint("access-", round)) })
		}
		callers.Wait()
		w.ahead.Add(int64(time.Hour))
	}
}

func TestAFreshTokenNeedsNoDatabase(t *testing.T) {
	r := newWorld(t).replica()
	r.connect()
	r.has("access-1")
	must(0, r.close())
	r.has("access-1")
}

func TestAConnectionEndsInEveryReplicaWithTheConfigurationsVersion(t *testing.T) {
	w := newWorld(t)
	here, there := w.replica(), w.replica()
	here.connect()
	held := must(there.Credential(t.Context(), w.ID, w.server, "anybody"))
	must(held.Token(t.Context()))
	must(0, here.End(t.Context(), w.admin, "crm", ""))
	must(there.cache.Current(t.Context(), w.ID)) // as the record of any call would make it
	if _, err := held.Token(t.Context()); !errors.Is(err, upstream.ErrUnconnected) || !held.Ended(t.Context()) {
		t.Errorf("got %v", err)
	}
}

func TestATokenIsNotGivenForAnotherURL(t *testing.T) {
	w := newWorld(t)
	r, moved := w.replica(), *w.server
	r.connect()
	moved.URL.Value = "https://other.example"
	if _, err := r.Credential(t.Context(), w.ID, &moved, "anybody"); !errors.Is(err, upstream.ErrUnconnected) {
		t.Errorf("got %v", err)
	}
}

func TestAConnectionOutlastsItsProvidersOutage(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	r.connect()
	w.down.Store(true)
	w.ahead.Store(int64(time.Hour - 30*time.Second))
	r.has("access-1")

	w.ahead.Store(int64(time.Hour))
	before := w.requests.Load()
	for range 3 {
		if _, err := r.token(); err == nil || errors.Is(err, upstream.ErrUnconnected) || !strings.Contains(err.Error(), "HTTP 502") {
			t.Errorf("got %v", err)
		}
	}
	if asked := w.requests.Load() - before; asked != 1 {
		t.Errorf("the provider was asked %d times", asked)
	}
	w.down.Store(false)
	w.ahead.Add(int64(6 * time.Second))
	r.has("access-2")
}

func TestTheLeaseOfAReplicaThatDiedRunsOut(t *testing.T) {
	w := newWorld(t)
	r := w.replica()
	r.connect()
	w.ahead.Store(int64(time.Hour))
	row := must(w.DB.Read.GetConnection(t.Context(), w.ID, w.server.ID, ""))
	w.Write(func(tx *store.Tx) error {
		_, err := tx.LeaseConnection(t.Context(), store.LeaseConnectionParams{
			TenantID: w.ID, ServerID: w.server.ID, ID: row.ID, Until: store.Millis(r.db.Now().Add(30 * time.Second)),
		})
		return err
	})
	w.ahead.Add(int64(30 * time.Second))
	r.has("access-2")
}

func TestReplacingASharedAccountTakesASecondAdmin(t *testing.T) {
	w := newWorld(t)
	r, other := w.replica(), w.Actor(w.AddUser("security@example.com", config.Admin))
	w.Edit(func(t *config.Tenant) { t.Settings.SecondAdmin = true })
	refused := func() {
		t.Helper()
		state := must(r.Begin(t.Context(), w.admin, "browser", "crm")).Query()["state"]
		_, err := r.Finish(t.Context(), w.admin, "browser", url.Values{"state": state, "code": {"1"}})
		if err == nil || !strings.Contains(err.Error(), "another admin must") {
			t.Fatalf("got %v", err)
		}
	}
	r.connect()
	refused()
	r.has("access-1")
	must(0, r.End(t.Context(), w.admin, "crm", ""))
	refused()
	must(0, r.End(t.Context(), other, "crm", ""))
	r.connect()
	r.has("access-4")
	refused()
}
