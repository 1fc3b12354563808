package query

import (
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // for a machine or a container that has no zones of its own

	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file reads the time zone, the days and the times by which the log is filtered.

// A Zone is the time zone in which a reader picks days and reads times. The zero Zone is UTC, for a reader who has
// named none.
type Zone struct {
	// Name is how a URL gives it: Europe/Berlin, UTC or -08:00.
	Name     string
	location *time.Location
}

// Location returns the zone as package time has it.
func (z Zone) Location() *time.Location {
	if z.location == nil {
		return time.UTC
	}
	return z.location
}

// ParseZone reads the name of a zone, or an offset from UTC. An empty text gives the zero Zone.
func ParseZone(typed string) (Zone, error) {
	if typed == "" {
		return Zone{}, nil
	}
	if seconds, isOffset := parseOffset(typed); isOffset {
		name := time.Time{}.In(time.FixedZone("", seconds)).Format("-07:00")
		return Zone{Name: name, location: time.FixedZone("UTC"+name, seconds)}, nil
	}
	name := strings.ReplaceAll(typed, " ", "_")
	if strings.EqualFold(name, "UTC") {
		name = "UTC"
	}
	location, err := time.LoadLocation(name)
	if err != nil || name == "Local" { // Go calls the gateway's own zone Local.
		const message = "%q is not a time zone. Write one such as America/Los_Angeles, in that letter case, or -08:00."
		return Zone{}, fault.New(fault.Invalid, message, typed).On("tz")
	}
	return Zone{Name: name, location: location}, nil
}

// parseOffset reads an offset such as -08:00, +0100 or +01. One without a sign is east of UTC, since a URL turns a
// plus sign into a space.
func parseOffset(typed string) (seconds int, ok bool) {
	offset := strings.TrimSpace(typed)
	if !strings.HasPrefix(offset, "-") && !strings.HasPrefix(offset, "+") {
		offset = "+" + offset
	}
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if parsed, err := time.Parse(layout, offset); err == nil {
			_, seconds = parsed.Zone()
			return seconds, true
		}
	}
	return 0, false
}

// A Period is a run of days that is counted from today.
type Period string

// Periods lists the periods. Those of "last" some days end with today.
var Periods = []Period{"today", "yesterday", "last_7_days", "last_30_days", "this_month", "last_month"}

// Days returns a period's first and last day, as of now in a zone. They are empty if there is no such period.
func (p Period) Days(now time.Time, zone Zone) (first, last string) {
	year, month, today := now.In(zone.Location()).Date()
	// Days are counted in UTC, where each has 24 hours.
	date := func(month time.Month, day int) string {
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	switch p {
	case "today":
		return date(month, today), date(month, today)
	case "yesterday":
		return date(month, today-1), date(month, today-1)
	case "last_7_days":
		return date(month, today-6), date(month, today)
	case "last_30_days":
		return date(month, today-29), date(month, today)
	case "this_month":
		return date(month, 1), date(month+1, 0)
	case "last_month":
		return date(month-1, 1), date(month, 0)
	default:
		return "", ""
	}
}

// WithDays returns the query with its Period replaced by From and To.
func (q LogQuery) WithDays(now time.Time) (LogQuery, error) {
	if q.Period == "" {
		return q, nil
	}
	zone, err := ParseZone(q.Zone)
	if err != nil {
		return q, err
	}
	period := Period(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(q.Period)))
	first, last := period.Days(now, zone)
	switch {
	case first == "":
		return q, fault.New(fault.Invalid, "%q is not a period. Use %s.", q.Period, listOf(Periods))
	case q.From != "" || q.To != "":
		return q, fault.New(fault.Invalid, "Give either a period, or from and to.")
	}
	q.Period = ""
	q.From = first
	q.To = last
	return q, nil
}

var (
	timeOfDay = regexp.MustCompile(`^\d\d:\d\d(:\d\d)?$`)
	// dateAndTime splits a time into its date, its hour and minute, its seconds, and the rest.
	dateAndTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)?(|Z|[ +-].*)$`)
)

// IsTimeOfDay reports whether a text is a time with no date, such as 09:30.
func IsTimeOfDay(typed string) bool { return timeOfDay.MatchString(typed) }

// ParseMoment reads a day or a time as the filter "from" does. It is in UTC unless it has an offset.
func ParseMoment(typed string) (time.Time, error) {
	if typed == "" {
		return time.Time{}, fault.New(fault.Invalid, "Give a day, such as 2026-12-31.")
	}
	return parseMoment(typed, "", Zone{}, 0)
}

// parseMoment reads a time, which is in the zone unless it has an offset. A bare date stands for the start of the day
// that is daysLater.
func parseMoment(typed, field string, zone Zone, daysLater int) (time.Time, error) {
	clean := strings.ToUpper(typed)
	if clean == "" {
		return time.Time{}, nil
	}
	if IsTimeOfDay(clean) {
		return time.Time{}, fault.New(fault.Invalid, "Give a day for the time %s.", clean).On(field)
	}
	if day, err := time.Parse(time.DateOnly, clean); err == nil {
		return whenClocksShow(day.AddDate(0, 0, daysLater), zone.Location()), nil
	}
	const message = "%q is not a time. Write 2026-12-31, 2026-12-31T09:30 or 2026-12-31T09:30-08:00."
	invalid := fault.New(fault.Invalid, message, typed).On(field)
	parts := dateAndTime.FindStringSubmatch(clean)
	if parts == nil {
		return time.Time{}, invalid
	}
	seconds, offset := parts[3], parts[4]
	if seconds == "" {
		seconds = ":00"
	}
	wall, err := time.Parse(time.DateTime, parts[1]+" "+parts[2]+seconds)
	east, isOffset := parseOffset(offset)
	switch {
	case err != nil:
		return time.Time{}, invalid
	case offset == "":
		return whenClocksShow(wall, zone.Location()), nil
	case offset == "Z":
		return wall, nil
	case isOffset:
		return wall.Add(-time.Duration(east) * time.Second), nil
	default:
		return time.Time{}, invalid
	}
}

// timeShape is a time as exports write it, with a zero for each digit and without its offset.
const timeShape = "0000-00-00T00:00:00.000"

var (
	digit = regexp.MustCompile(`\d`)
	// timeAndOffset splits the start of a time into its date, its time of day, and its offset.
	timeAndOffset = regexp.MustCompile(`^([\d-]+)[T ]([\d:.]*)(|Z|[ +-].+)$`)
)

// parseTimePrefix reads the start of a time, down to the year. It returns that without any offset, and its location:
// that of the offset if it has one, and otherwise the zone's.
func parseTimePrefix(typed, field string, zone Zone) (string, *time.Location, error) {
	prefix, offset := strings.ToUpper(typed), ""
	parts := timeAndOffset.FindStringSubmatch(prefix)
	if parts != nil {
		prefix = parts[1] + "T" + parts[2]
		offset = parts[3]
	}
	fits := len(prefix) >= len("2026") && strings.HasPrefix(timeShape, digit.ReplaceAllString(prefix, "0"))
	east, isOffset := parseOffset(offset)
	switch {
	case fits && offset == "":
		return prefix, zone.Location(), nil
	case fits && offset == "Z":
		return prefix, time.UTC, nil
	case fits && isOffset:
		return prefix, time.FixedZone("", east), nil
	default:
		const message = "%q is not the start of a time. Write 2026-12, 2026-12-31 or 2026-12-31T09:30."
		return typed, time.UTC, fault.New(fault.Invalid, message, typed).On(field)
	}
}

// whenClocksShow returns the first moment at which a zone's clocks have reached a date and time, which is given as if
// it were in UTC. time.Date would not do: where clocks skip or repeat midnight, it may give a moment of the wrong day.
func whenClocksShow(wall time.Time, location *time.Location) time.Time {
	// No offset is as much as a day, so this is before the answer. Each round looks at the time of one offset.
	start := wall.Add(-24 * time.Hour).In(location)
	for {
		_, offset := start.Zone()
		_, end := start.ZoneBounds()
		moment := wall.Add(-time.Duration(offset) * time.Second)
		switch {
		case moment.Before(start):
			return start.UTC() // The clocks skipped it.
		case !end.After(start) || moment.Before(end):
			return moment
		}
		start = end
	}
}
