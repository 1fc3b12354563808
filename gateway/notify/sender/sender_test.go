package sender_test

import (
	"slices"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests hold for every type of channel. What each type sends is tested in package delivery.

func TestEverySettingHasAPlaceToBeStored(t *testing.T) {
	fields := []string{sender.KeyURL, sender.KeyHeaders, sender.KeyUsername, sender.KeyFrom, sender.KeyTo, sender.KeyTLS}
	fields = append(fields, sender.OAuthKeys...)
	fields = append(fields, sender.KeyHistory)
	for _, channelType := range sender.Types() {
		about := sender.Describe(channelType)
		assert.Equal(t, about.Name != "" && about.Summary != "", true, string(channelType)+" has a name and a summary")
		assert.Equal(t, about.Has(about.SecretKey), about.SecretKey != "", string(channelType)+" asks for its secret")
		for _, setting := range about.Settings {
			if setting.Key != about.SecretKey && !slices.Contains(fields, setting.Key) {
				t.Errorf("%s has the setting %q, which config.Channel has no field for", channelType, setting.Key)
			}
		}
	}
}

func TestEveryProblemIsAboutASettingOfItsType(t *testing.T) {
	for _, channelType := range sender.Types() {
		channel := &config.Channel{Type: channelType, Secret: config.Secret{Value: "wrong"}}
		problems := sender.For(channelType).Validate(channel)
		assert.Equal(t, len(problems) > 0, true, string(channelType)+" refuses a channel that cannot work")
		for _, problem := range problems {
			assert.Equal(t, sender.Describe(channelType).Has(problem.At[0]), true, problem.Message)
		}
	}
}
