package admin

import "github.com/countersign-mcp/countersign/gateway/config"

// carryFeeds keeps a restore from sending the log to a receiver that had been cut off since the backup.
// A feed that was removed stays removed, and one that was given another URL keeps that, with its credentials.
func (c *stopCarrier) carryFeeds() {
	if !c.replaced.continuesBackup() {
		return // It cannot be told which of the two has the later settings.
	}
	var kept []*config.Channel
	for _, channel := range c.draft.Channels {
		later := config.ByID(c.replaced.Channels, channel.ID)
		if channel.IsFeed() && !later.IsFeed() {
			c.note("feed %s: stays removed", channel.Name)
			continue
		}
		if channel.IsFeed() && later.URL.Value != channel.URL.Value {
			channel.Service = later.Service
			channel.Secret = later.Secret
			c.note("feed %s: keeps its later URL", channel.Name)
		}
		kept = append(kept, channel)
	}
	c.draft.Channels = kept
}
