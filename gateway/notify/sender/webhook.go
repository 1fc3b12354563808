package sender

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// Webhook is the type of channel that posts signed JSON to any address, as Standard Webhooks describes.
const Webhook config.ChannelType = "webhook"

const webhookSecretKey = "secret"

type webhookSender struct{}

func (webhookSender) Describe() Description {
	return Description{
		Type:    Webhook,
		Name:    "Webhook",
		Summary: "Signed JSON to a service of your own.",
		Settings: []Setting{
			{Key: KeyURL, Label: "URL", Help: "Each notification is posted to it, as Standard Webhooks describes."},
			{
				Key:   KeyHeaders,
				Label: "Headers",
				Help: "One to a line, as in Authorization: Bearer abc123. " +
					"Values are stored encrypted, and not shown again.",
			},
			{
				Key:   webhookSecretKey,
				Label: "Signing secret",
				Help: "whsec_ and 24 to 64 bytes in base64. " +
					"Left blank, messages are signed with a key pair, whose public half you will be shown.",
			},
		},
		SecretKey: webhookSecretKey,
	}
}

// Validate checks only the secret. Package admin checks the URL and the headers, as it does those of a server.
func (webhookSender) Validate(channel *config.Channel) []Problem {
	if _, ok := webhookSharedKey(channel); ok || channel.Secret.Value == "" {
		return nil
	}
	return []Problem{problemAt(webhookSecretKey,
		"a signing secret is whsec_ and then 24 to 64 random bytes in base64, as from: openssl rand -base64 32")}
}

func (webhookSender) Send(ctx context.Context, m *Message) *Failure {
	return postWebhook(ctx, m, webhookEvent(m))
}

// postWebhook signs an event, and posts it to the message's channel.
func postWebhook(ctx context.Context, m *Message, event object) *Failure {
	body := encode(event)
	timestamp := strconv.FormatInt(m.SentAt.Unix(), 10)
	signed := append([]byte(m.ID+"."+timestamp+"."), body...)
	return post{
		url:  m.Channel.URL.Value,
		body: body,
		headers: map[string]string{
			"Webhook-Id":        m.ID,
			"Webhook-Timestamp": timestamp,
			"Webhook-Signature": webhookSignature(m, signed),
		},
		retryRefusals: true, // Standard Webhooks says to retry after every status but 410 Gone.
	}.send(ctx, m.Channel)
}

func webhookEvent(m *Message) object {
	data := object{"tenant": m.TenantName, "title": m.Title, "text": m.Text(), "url": m.Link}
	if m.Requests != nil {
		var requests []object
		for _, r := range m.Requests.Each {
			requests = append(requests, object{"id": r.ID, "url": r.Link, "expiresAt": r.ExpiresAt})
		}
		data["requests"] = requests
		data["agent"] = m.Requests.AgentName
		data["user"] = m.Requests.UserEmail
		data["server"] = m.Requests.Server
		data["tool"] = m.Requests.Tool
		data["riskLevel"] = m.Requests.Risk
	}
	return object{"type": m.Event, "timestamp": m.At, "data": data}
}

// webhookSignature signs with the channel's secret or, if it has none, with its Ed25519 key.
func webhookSignature(m *Message, signed []byte) string {
	if key, ok := webhookSharedKey(m.Channel); ok {
		mac := hmac.New(sha256.New, key)
		mac.Write(signed)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	signature := ed25519.Sign(webhookPrivateKey(m.Keys, m.Channel), signed)
	return "v1a," + base64.StdEncoding.EncodeToString(signature)
}

// webhookSharedKey decodes the channel's secret, and reports whether it has the form that Standard Webhooks asks for.
func webhookSharedKey(channel *config.Channel) ([]byte, bool) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(channel.Secret.Value, "whsec_"))
	return key, err == nil && len(key) >= 24 && len(key) <= 64
}

func webhookPrivateKey(keys *store.Keys, channel *config.Channel) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(keys.Derive("webhook " + channel.ID))
}

// PublicKey returns the key that verifies the messages of a webhook or a feed without a secret, or else "".
func PublicKey(keys *store.Keys, channel *config.Channel) string {
	isSigned := channel.Type == Webhook || channel.IsFeed()
	if !isSigned || channel.Secret.Value != "" {
		return ""
	}
	public := webhookPrivateKey(keys, channel).Public().(ed25519.PublicKey)
	return "whpk_" + base64.StdEncoding.EncodeToString(public)
}
