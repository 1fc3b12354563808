package impact

import (
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file is the part of comparing gates that looks at the mode of a tool's server. The mode of a policy needs no
// code here, because a tool's rules leave the observed policies out.

// modeLoosenings says if the tool's server is now observed. That counts even for a tool that no policy holds yet,
// since a later change that would hold its calls then has no effect.
func (c comparison) modeLoosenings(was, is *snapshot.Tool) []string {
	switch {
	case was.Waives || !is.Waives:
		return nil
	case is.Rules().MayHold():
		return []string{c.reason(
			"its server is observed, so calls that need approval now pass without it",
			"calls that need approval now wait for it, where observe mode let them pass")}
	default:
		return []string{c.reason(
			"its server is observed, so no policy can hold its calls",
			"a policy can now hold its calls, where observe mode let them pass")}
	}
}
