package gateway

import (
	"net/http"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/toolresult"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file stops the calls of an agent whose user single sign-on has not confirmed lately.

// checkLapse returns access.ErrLapsed if such an agent asks a server to do something. The agent can still connect
// and list tools, because a client that cannot would never show the reason to its model.
func (x *exchange) checkLapse(now time.Time) error {
	makesServerAct := x.method.events != nil // Only such methods have events in the log.
	if makesServerAct && x.principal.Lapse.Begun(now) {
		return access.ErrLapsed
	}
	return nil
}

// refuseLapsed tells the agent where its user must sign in.
func (x *exchange) refuseLapsed() error {
	link := x.opts.PublicURL.JoinPath(config.SignOnPath(x.snap.Name)).String()
	refused := &refusal{event: x.method.events.refused, cause: access.ErrLapsed.Error(), status: http.StatusOK}
	if x.message.Method == wire.MethodCallTool {
		refused.result = toolresult.Lapsed(x.principal.User.Email, link)
	} else {
		refused.rpc = wire.Errorf(wire.CodeInvalidRequest, "%v: %s", access.ErrLapsed, link)
	}
	return refused
}
