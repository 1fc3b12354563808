package upstream

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file translates requests and responses between the caller's era of MCP and the server's.

// inspectorCapabilities are declared when the catalog is read, and to a shared
// child. They are broad, since some servers list a tool only to clients that can serve it.
var inspectorCapabilities = wire.Raw(`{"sampling":{},"elicitation":{"form":{},"url":{}},"roots":{}}`)

// offeredCapabilities returns those of a client's capabilities that a server is told of. Across eras, the server's
// requests cannot reach the client, so their capabilities are left out. Names are compared without regard to case, as
// some servers read them so.
func (c *Conn) offeredCapabilities(declared wire.Raw, acrossEras bool) wire.Object {
	capabilities, _ := wire.ParseObject(declared)
	// A child would take a client's roots in place of the folders that it was confined to.
	hideRoots := len(c.config.Command) > 0 && (!c.config.AllowRoots || c.config.Shared)
	offered := make(wire.Object, 0, len(capabilities))
	for _, m := range capabilities {
		is := func(name string) bool { return strings.EqualFold(m.Name, name) }
		switch {
		case is("tasks"), is("roots") && (hideRoots || acrossEras), acrossEras && (is("sampling") || is("elicitation")):
			continue
		case is("extensions"):
			extensions := capabilities.Object(m.Name).Filter(func(name string) bool {
				return !strings.EqualFold(name, wire.TasksExtension)
			})
			if len(extensions) == 0 {
				continue
			}
			m.Value = extensions.Raw()
		}
		offered = append(offered, m)
	}
	return offered
}

// info returns the client's name and version, or the gateway's if the client gave none.
func (c *Conn) info() wire.Raw {
	if c.caller.Info.Kind() == jsontext.KindBeginObject {
		return c.caller.Info
	}
	return c.pool.info
}

// statelessMeta returns meta with the three members that every stateless request must have.
func statelessMeta(meta, capabilities wire.Object, info wire.Raw) wire.Object {
	return append(slices.Clip(meta.Without(wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo)),
		wire.Member{Name: wire.MetaVersion, Value: wire.String(string(wire.V20260728))},
		wire.Member{Name: wire.MetaCapabilities, Value: capabilities.Raw()},
		wire.Member{Name: wire.MetaClientInfo, Value: info})
}

// toServer returns a caller's request in the era of l, under an id of l's own.
func (c *Conn) toServer(l *link, request *wire.Message, meta wire.Object, level string) *wire.Message {
	id := l.nextID()
	params := request.Params.Without("task")
	declared := meta.Get(wire.MetaCapabilities)
	switch {
	case !l.version.Stateless():
		meta = meta.Without(wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel)
	case !c.caller.Version.Stateless():
		params = cursorToStateless(request.Method, params)
		meta = statelessMeta(meta, c.offeredCapabilities(c.caller.Capabilities, !c.readsCatalog), c.info())
		if level != "" {
			meta = meta.With(wire.MetaLogLevel, wire.String(level))
		}
	case declared == nil:
		meta = statelessMeta(meta, c.offeredCapabilities(c.caller.Capabilities, false), c.info())
	case string(declared) != "{}":
		meta = meta.With(wire.MetaCapabilities, c.offeredCapabilities(declared, false).Raw())
	}
	// Where several clients share a session, their tokens could collide.
	if meta.Get(wire.MetaProgressToken) != nil && (l.server.runsCommand() || !l.private() && !l.version.Stateless()) {
		meta = meta.With(wire.MetaProgressToken, id)
	}
	return &wire.Message{ID: id, Method: request.Method, Params: withMeta(params, meta)}
}

// withMeta returns params or a result with the given _meta, or with none if that is empty.
func withMeta(o, meta wire.Object) wire.Object {
	if len(meta) == 0 {
		return o.Without(wire.Meta)
	}
	return o.With(wire.Meta, meta.Raw())
}

// continuation returns the state with which a stateless server asks to be called
// again, if it needs nothing else and the caller would not understand.
func (c *Conn) continuation(l *link, response *wire.Message) wire.Raw {
	callerContinues := c.caller.Version.Stateless() && !c.readsCatalog
	if callerContinues || !l.version.Stateless() {
		return nil
	}
	if response.Result.Text(wire.ResultType) != wire.ResultInputRequired {
		return nil
	}
	if len(response.Result.Object("inputRequests")) > 0 {
		return nil
	}
	return response.Result.Get("requestState")
}

// toCaller turns a server's response, which it may change, into the answer to request.
func (c *Conn) toCaller(l *link, request, response *wire.Message) (*wire.Message, error) {
	response.ID = request.ID
	stateless := c.caller.Version.Stateless()
	kind := response.Result.Text(wire.ResultType)
	switch {
	case response.Error != nil:
		if stateless && !l.version.Stateless() && response.Error.Code == wire.CodeResourceNotFound {
			response.Error.Code = wire.CodeInvalidParams
		}
	case kind == wire.ResultTask:
		return nil, errors.New("the server answered with a task, though it was not offered any")
	case stateless == l.version.Stateless():
		// Both speak the same era, so the result stays as it is.
	case stateless:
		response.Result = l.statelessResult(request.Method, cursorAcrossEras(request, response.Result, l.version))
	case kind == "" || kind == wire.ResultComplete:
		response.Result = handshakeResult(cursorAcrossEras(request, response.Result, l.version))
	default:
		response.Result = nil
		response.Error = wire.Errorf(wire.CodeInternal,
			"the server answered %.40q, which only a client of MCP %s can continue from", kind, l.version)
	}
	return response, nil
}

// statelessResult adds to a handshake server's result what a stateless client expects.
func (l *link) statelessResult(method string, result wire.Object) wire.Object {
	result = result.With(wire.ResultType, wire.String(wire.ResultComplete))
	switch method {
	case wire.MethodListTools,
		wire.MethodListPrompts,
		wire.MethodListResources,
		wire.MethodListTemplates,
		wire.MethodReadResource:
		result = result.With("ttlMs", wire.Int(0)).With("cacheScope", wire.String("private"))
	}
	if l.greeting.Info == nil {
		return result
	}
	return withMeta(result, result.Object(wire.Meta).With(wire.MetaServerInfo, l.greeting.Info))
}

// handshakeResult removes from a stateless server's result what a handshake client does not expect.
func handshakeResult(result wire.Object) wire.Object {
	result = result.Without(wire.ResultType, "ttlMs", "cacheScope")
	// Handshake clients reject structured content that is not an object.
	if result.Get("structuredContent").Kind() != jsontext.KindBeginObject {
		result = result.Without("structuredContent")
	}
	return withMeta(result, result.Object(wire.Meta).Without(wire.MetaServerInfo))
}
