package sender

import (
	"context"
	"crypto/ecdh"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"

	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/store"
)

// This file speaks Web Push (RFC 8030), with its encryption (RFC 8291) and VAPID (RFC 8292). It is no type of channel,
// since a browser chooses its push service and no admin sets it up.

const (
	// vapidSubject is the contact that push services are given. It is not the public URL, because Apple refuses every
	// push whose contact is at localhost or under a reserved domain.
	vapidSubject = "https://github.com/countersign-mcp/countersign"
	// pushBytes is the size to which every push is padded. The standard allows 4096, but Firefox on Android takes less.
	pushBytes = 2048
	// longestTTL is the longest that Google's service keeps a push.
	longestTTL = 28 * 24 * time.Hour
	// tokenReuse is how long one VAPID token is used. It is valid for 12 hours, and Apple allows a new one each hour.
	tokenReuse = 2 * time.Hour
	// throttledPushWait follows a 429 that does not say how long to wait.
	throttledPushWait = 30 * time.Second

	maxEndpointBytes = 2048
	authSecretBytes  = 16
)

// pushServices are the hosts that Chrome, Firefox, Safari and Edge subscribe at. Behind a proxy they need not resolve.
var pushServices = []string{
	"fcm.googleapis.com", "jmt17.google.com", "updates.push.services.mozilla.com", "*.push.apple.com",
	"*.notify.windows.com",
}

// appleReason matches the replies in which Apple names the cause of a refusal.
var appleReason = regexp.MustCompile(`^\{"reason":"[A-Za-z]{1,40}"\}$`)

// A Subscription is what a browser hands out so that it can be sent pushes. It is empty if the browser has none.
type Subscription struct {
	// Endpoint is the browser's address at its push service.
	Endpoint string `json:"endpoint"`
	// PublicKey and AuthSecret encrypt the pushes. They are in base64url.
	PublicKey  string `json:"p256dh"`
	AuthSecret string `json:"auth"`
}

// IsPrivate reports whether the push service is plainly on the gateway's own machine or network.
func (s Subscription) IsPrivate() bool { return network.PlainlyPrivate(s.Endpoint) }

// Validate returns an error that a person may see if no push could be sent to the subscription.
func (s Subscription) Validate() error {
	u, err := url.Parse(s.Endpoint)
	if err != nil || len(s.Endpoint) > maxEndpointBytes || u.Hostname() == "" || u.User != nil {
		return fault.New(fault.Invalid, "The address of this browser's push service is not valid.")
	}
	if u.Scheme != "https" && (u.Scheme != "http" || !s.IsPrivate()) {
		return fault.New(fault.Invalid, "The address of this browser's push service does not start with https.")
	}
	if _, err := ecdh.P256().NewPublicKey(decodePushKey(s.PublicKey)); err != nil {
		return fault.New(fault.Invalid, "This browser's key for pushes is not a P-256 public key.")
	}
	if len(decodePushKey(s.AuthSecret)) != authSecretBytes {
		return fault.New(fault.Invalid, "This browser's secret for pushes does not have %d bytes.", authSecretBytes)
	}
	return nil
}

// decodePushKey returns nil for text that is not base64url.
func decodePushKey(text string) []byte {
	key, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil
	}
	return key
}

// A Push is one message for one browser.
type Push struct {
	To Subscription
	// AllowPrivate lets the push service have a private address.
	AllowPrivate bool
	Payload      []byte
	// TTL is how long the service keeps the push for a device that is offline.
	TTL time.Duration
	// Urgent asks the service to wake a device that is saving power.
	Urgent bool
	// Topic makes the push replace any with the same topic that the service still holds. Apple decodes it as base64url,
	// so its length must be a multiple of four.
	Topic string
}

// A Pusher sends pushes under the installation's VAPID key.
type Pusher struct {
	privateKey, publicKey string

	mu sync.Mutex
	// tokens has the Authorization header in use for each push service, by its origin.
	tokens map[string]vapidToken
}

type vapidToken struct {
	header   string
	signedAt time.Time
}

// NewPusher derives the VAPID key from the master key. So it is stored nowhere, and is the same on every replica and
// after a restore, a move or a rotation of the key.
func NewPusher(keys *store.Keys) *Pusher {
	scalar := keys.DeriveLasting("web push")
	scalar[0] &= 0x7f // This keeps it below the order of the curve.
	key, err := ecdh.P256().NewPrivateKey(scalar)
	if err != nil {
		panic(err) // Only zero is refused now.
	}
	return &Pusher{
		privateKey: base64.RawURLEncoding.EncodeToString(key.Bytes()),
		publicKey:  base64.RawURLEncoding.EncodeToString(key.PublicKey().Bytes()),
		tokens:     map[string]vapidToken{},
	}
}

// PublicKey returns the key with which browsers subscribe, in base64url.
func (p *Pusher) PublicKey() string { return p.publicKey }

// Send makes one attempt. It returns nil if the push service has accepted the push.
func (p *Pusher) Send(ctx context.Context, push Push) *Failure {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	urgency := webpush.UrgencyNormal
	if push.Urgent {
		urgency = webpush.UrgencyHigh
	}
	to := &webpush.Subscription{
		Endpoint: push.To.Endpoint,
		Keys:     webpush.Keys{P256dh: push.To.PublicKey, Auth: push.To.AuthSecret},
	}
	response, err := webpush.SendNotificationWithContext(ctx, push.Payload, to, &webpush.Options{
		HTTPClient:      pushClient{pusher: p, allowPrivate: push.AllowPrivate},
		RecordSize:      pushBytes,
		Subscriber:      vapidSubject,
		Topic:           push.Topic,
		TTL:             int(min(max(push.TTL, 0), longestTTL) / time.Second),
		Urgency:         urgency,
		VAPIDPublicKey:  p.publicKey,
		VAPIDPrivateKey: p.privateKey,
	})
	if err != nil {
		return unsentPush(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if response.StatusCode/100 == 2 {
		return nil
	}
	failure := post{quotableReply: appleReason, waitWhenThrottled: throttledPushWait}.failure(response, reply)
	failure.Gone = response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone
	return failure
}

// unsentPush describes an attempt that got no reply. Anybody who is signed in can choose an endpoint and read the
// cause, so it does not quote the error, which may name addresses inside the gateway's network.
func unsentPush(err error) *Failure {
	switch {
	case errors.Is(err, network.ErrPrivate):
		return &Failure{Cause: "it has a private address", Permanent: true, OnlyThisMessage: true}
	case errors.Is(err, network.ErrProxy):
		return &Failure{Cause: "it could not be reached: " + network.ProxyFailure(err).Error()}
	case errors.Is(err, webpush.ErrMaxPadExceeded):
		return &Failure{Cause: "the notification is too long for it", Permanent: true, OnlyThisMessage: true}
	case errors.Is(err, context.DeadlineExceeded):
		return &Failure{Cause: "it did not answer in time"}
	default:
		return &Failure{Cause: "it could not be reached"}
	}
}

// A pushClient sends the library's requests through the client that checks addresses.
type pushClient struct {
	pusher       *Pusher
	allowPrivate bool
}

func (c pushClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "Countersign")
	origin := request.URL.Scheme + "://" + request.URL.Host
	request.Header.Set("Authorization", c.pusher.reuseToken(origin, request.Header.Get("Authorization")))
	client := network.HTTPClient(c.allowPrivate)
	isKnown := func(service string) bool { return network.HostMatches(service, request.URL.Hostname()) }
	if slices.ContainsFunc(pushServices, isKnown) {
		client = network.HTTPClient(c.allowPrivate, origin)
	}
	return client.Do(request) //nolint:gosec // this client checks the address
}

// reuseToken returns the token in use for a push service, or else the fresh one, which the library signs for each push.
// Tokens expire by the system's clock, as the library reads it.
func (p *Pusher) reuseToken(origin, fresh string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now().Round(0) // The monotonic clock stops while a laptop sleeps.
	maps.DeleteFunc(p.tokens, func(_ string, token vapidToken) bool { return now.Sub(token.signedAt).Abs() > tokenReuse })
	if _, ok := p.tokens[origin]; !ok {
		p.tokens[origin] = vapidToken{header: fresh, signedAt: now}
	}
	return p.tokens[origin].header
}
