package handlers

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views/page"
	"github.com/countersign-mcp/countersign/web"
)

// This file reads the filters of the log, the ledger and their exports from a URL. A filter that was ignored would
// select more records than were asked for, so anything that cannot be understood is an error.

// logParameters returns the parameters of the URL. Echo's own parser drops those that are malformed.
func logParameters(c echo.Context) (url.Values, error) {
	parameters, err := url.ParseQuery(c.QueryString())
	if err != nil {
		return nil, fault.New(fault.Invalid, "The filters cannot be read: %v.", err)
	}
	return parameters, nil
}

// takeParameter removes a parameter that is not a filter, and returns its value.
func takeParameter(parameters url.Values, name string) string {
	value := parameters.Get(name)
	parameters.Del(name)
	return value
}

// joinFilterParts returns the filters with the parts put together that the page's form sends separately: "from" and
// "to" as a date and then a time, and one more filter as "column" and "value".
func joinFilterParts(parameters url.Values) (url.Values, error) {
	filters := maps.Clone(parameters)
	for _, name := range []string{"from", "to"} {
		parts := filters[name]
		if len(parts) == 2 && parts[0] != "" && query.IsTimeOfDay(parts[1]) {
			filters.Set(name, parts[0]+"T"+parts[1])
		}
	}
	column := filters.Get("column")
	value := filters.Get("value")
	repeated := len(filters["column"]) > 1 || len(filters["value"]) > 1
	incomplete := (column == "") != (strings.TrimSpace(value) == "")
	if repeated || incomplete {
		return filters, fault.New(fault.Invalid, "Give one column together with its value.").On("value")
	}
	filters.Del("column")
	filters.Del("value")
	if column != "" {
		filters[column] = append(slices.Clone(filters[column]), value)
	}
	return filters, nil
}

// standardFilterName returns the one spelling of a filter's name that the page uses, and whether the filter exists.
func standardFilterName(typed string) (string, bool) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if name == "method" { // as the ledger's page labels it
		name = "approvalMethod"
	}
	cell, isColumn := audit.CellOf(name, "")
	// An export also has columns called before and after, but in a URL these names are the numbers of records.
	if !isColumn || name == "before" || name == "after" {
		// "column" and "value" are still there only if they are incomplete. They are kept to be shown in the form.
		return name, slices.Contains(page.LogFilters, name) || typed == "column" || typed == "value"
	}
	if filter, ok := page.LogFilterOfColumn[cell.Column()]; ok {
		return filter, true
	}
	return cell.Column(), true
}

// standardFilters returns the filters that have a value, each under its standard name. If one is unknown, incomplete
// or given twice, it returns a fault together with the others, so that the form can show them.
func standardFilters(parameters url.Values) (url.Values, error) {
	given, mistake := joinFilterParts(parameters)
	filters := url.Values{}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		name, exists := standardFilterName(typed)
		if !exists {
			const message = "There is no filter %q. Use %s, or the name of a column."
			mistake = fault.New(fault.Invalid, message, typed, strings.Join(page.LogFilters, ", "))
			continue
		}
		for _, value := range given[typed] {
			value = strings.TrimSpace(value)
			if value == "" {
				continue
			}
			if filters.Has(name) && filters.Get(name) != value {
				const message = "The filter %q is given twice, and takes one value."
				mistake = fault.New(fault.Invalid, message, typed).On(name)
				continue
			}
			filters.Set(name, value)
		}
	}
	return filters, mistake
}

// dependsOnZone reports whether a filter selects other records in another time zone.
func dependsOnZone(filter string) bool {
	cell, isColumn := audit.CellOf(filter, "")
	return filter == "from" || filter == "to" || filter == page.PeriodParameter || isColumn && cell.IsTime()
}

// useBrowserZone gives a page the time zone of the browser, unless its URL names one. A URL that selects by time keeps
// meaning UTC, so that it selects the same records for everybody.
func useBrowserZone(c echo.Context, filters url.Values) {
	if filters.Has(page.ZoneParameter) || slices.ContainsFunc(slices.Collect(maps.Keys(filters)), dependsOnZone) {
		return
	}
	// A browser may know a zone that the gateway does not. Its pages are then in UTC, and say so.
	zone, err := query.ParseZone(web.BrowserZone(c.Request()))
	if err == nil && zone.Location() != time.UTC {
		filters.Set(page.ZoneParameter, zone.Name)
	}
}

// fixPeriod replaces a period by its days, so that a page's links select the same records after midnight.
// A mistake is left for the search to report.
func fixPeriod(filters url.Values, now time.Time) {
	days, err := logQueryOf(filters, false).WithDays(now)
	if err == nil && filters.Has(page.PeriodParameter) {
		filters.Del(page.PeriodParameter)
		filters.Set("from", days.From)
		filters.Set("to", days.To)
	}
}

// logQueryOf turns the result of standardFilters into a query.
func logQueryOf(filters url.Values, ledger bool) query.LogQuery {
	search := query.LogQuery{
		Ledger:  ledger,
		From:    filters.Get("from"),
		To:      filters.Get("to"),
		Event:   filters.Get("event"),
		Person:  filters.Get("person"),
		Agent:   filters.Get("agent"),
		Server:  filters.Get("server"),
		Tool:    filters.Get("tool"),
		Risk:    filters.Get("risk"),
		Result:  filters.Get("result"),
		Request: filters.Get("request"),
		After:   filters.Get("after"),
		History: filters.Get("history"),
		Period:  filters.Get(page.PeriodParameter),
		Zone:    filters.Get(page.ZoneParameter),
		Words:   page.FilterWords,
		Columns: map[string]string{},
	}
	for name := range filters {
		if name != "column" && name != "value" && !slices.Contains(page.LogFilters, name) {
			search.Columns[name] = filters.Get(name)
		}
	}
	return search
}
