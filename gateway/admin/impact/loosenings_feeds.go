package impact

import (
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// addFeeds counts every change to a feed except that of its name. A new feed sends the log out of the gateway.
// Removing one takes oversight away, and so does any setting that makes its receiver refuse what it sends.
func (l *Loosenings) addFeeds(before, after *snapshot.Snapshot) {
	for _, old := range before.Channels {
		if old.IsFeed() && !config.ByID(after.Channels, old.ID).IsFeed() {
			l.Add("the log no longer goes to the feed "+old.Name, "the feed "+old.ID, "feed removed")
		}
	}
	for _, feed := range after.Channels {
		if !feed.IsFeed() {
			continue
		}
		old := config.ByID(before.Channels, feed.ID)
		settings := feedSettings(feed)
		switch {
		case !old.IsFeed():
			l.Add("the whole log goes to the new feed "+feed.Name, "the feed "+feed.ID, "feed added", settings)
		case feedSettings(old) != settings:
			l.Add("where or how the feed "+feed.Name+" sends the log changes", "the feed "+feed.ID, "feed", settings)
		}
	}
}

// feedSettings fingerprints all that decides whether a feed's records arrive, and where.
func feedSettings(feed *config.Channel) string {
	headers := map[string]string{}
	for name, header := range feed.Headers {
		headers[name] = header.Value
	}
	return config.Fingerprint(feed.URL.Value, headers, feed.AllowPrivate, feed.Secret.Value, feed.SkipHistory)
}
