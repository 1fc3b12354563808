package api

import (
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// This file has the parts of the OpenAPI document that do not follow from the routes, and serves it.

const (
	documentPath   = "/openapi.json"
	securityScheme = "apiToken"
)

// newDocument returns the document before any route is added.
func (a *API) newDocument() *huma.OpenAPI {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[jsontext.Value](), reflect.TypeFor[any]())
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title:   "Countersign",
			Version: "1",
			Description: "Reads requests, grants, the log and insights; stops agents, people and servers; and applies " +
				"configuration. No token can approve a request or read the values of its arguments.",
		},
		Servers: []*huma.Server{{URL: a.link(Prefix)}},
		Components: &huma.Components{
			Schemas: schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{
				securityScheme: {Type: "http", Scheme: "bearer", Description: "From `countersign api-token create`."},
			},
		},
	}
}

// serveDocument adds the route of the finished document. It needs no token, since it is the same for every tenant.
func (a *API) serveDocument(mux *http.ServeMux, document *huma.OpenAPI) {
	describeAnswersAsSent(document)
	text, err := document.MarshalJSON()
	if err != nil {
		panic(err) // It is made from the program's own types, and a test serves it.
	}
	mux.HandleFunc(get+" "+Prefix+documentPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(text) // An error means that the client has gone.
	})
}

// describeAnswersAsSent corrects two of the library's defaults in the schemas of answers. No list is ever null, and
// a client must accept members that it does not know, since a later version may add some.
func describeAnswersAsSent(document *huma.OpenAPI) {
	schemas := document.Components.Schemas
	isInput := map[*huma.Schema]bool{}
	for _, path := range document.Paths {
		if path.Post == nil || path.Post.RequestBody == nil {
			continue
		}
		for _, content := range path.Post.RequestBody.Content {
			isInput[schemas.SchemaFromRef(content.Schema.Ref)] = true
		}
	}
	for _, schema := range schemas.Map() {
		if isInput[schema] {
			continue
		}
		schema.AdditionalProperties = nil
		for _, property := range schema.Properties {
			property.Nullable = property.Nullable && property.Type != huma.TypeArray
		}
	}
}
