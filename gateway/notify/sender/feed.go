package sender

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A feedSender posts batches of the log's records. It is a webhook in all but what it carries.
type feedSender struct{ webhookSender }

func (s feedSender) Describe() Description {
	about := s.webhookSender.Describe()
	about.Type = config.Feed
	about.Name = "Log feed"
	about.Summary = "A webhook that carries the whole audit log, in order, to a SIEM or an archive."
	for i, setting := range about.Settings {
		if setting.Key == KeyURL {
			about.Settings[i].Help = "Batches of records are posted to it, as Standard Webhooks describes."
		}
	}
	about.Settings = append(about.Settings, Setting{
		Key:   KeyHistory,
		Label: "Earlier records",
		Help:  "A feed that sends them starts again from the first record when its URL gets another host or path.",
	})
	return about
}

// Send posts a batch. Each record is a JSON string, so that no parser on the way can change the bytes that were hashed.
// The only message without records is a test.
func (feedSender) Send(ctx context.Context, m *Message) *Failure {
	event := "log.records"
	if len(m.Records) == 0 {
		event = "log.test"
	}
	data := object{"tenant": m.TenantName, "records": m.Records}
	return postWebhook(ctx, m, object{"type": event, "timestamp": m.At, "data": data})
}
