package query

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

func TestATimeIsReadInItsZoneUnlessItHasAnOffset(t *testing.T) {
	for _, c := range []struct{ zone, typed, want string }{
		{"", "2026-12-30", "2026-12-30T00:00:00Z"},
		{"", "2026-12-30T00:00-08:00", "2026-12-30T08:00:00Z"},
		{"", "2026-12-30T00:00+01:00", "2026-12-29T23:00:00Z"},
		{"", "2026-12-30T00:00 01:00", "2026-12-29T23:00:00Z"},
		{"", "2026-12-30 00:00:30.5 0530", "2026-12-29T18:30:30.5Z"},
		{"", "2026-12-30 9:30", "2026-12-30T09:30:00Z"},
		{"Asia/Tokyo", "2026-12-30t09:30z", "2026-12-30T09:30:00Z"},
		{"Asia/Tokyo", "2026-12-30T09:30-08", "2026-12-30T17:30:00Z"},
		{"Asia/Kathmandu", "2026-12-30", "2026-12-29T18:15:00Z"},
		{"-08:00", "2026-12-30", "2026-12-30T08:00:00Z"},
		{"01:00", "2026-12-30", "2026-12-29T23:00:00Z"},
		{"America/Los Angeles", "2026-12-30T09:30", "2026-12-30T17:30:00Z"},
		// A time that clocks skip is the moment of the change, and one that they repeat is the first of the two.
		{"America/Los_Angeles", "2026-03-08T02:30", "2026-03-08T10:00:00Z"},
		{"America/Los_Angeles", "2026-11-01T01:30", "2026-11-01T08:30:00Z"},
	} {
		moment := assert.Must(parseMoment(c.typed, "from", assert.Must(ParseZone(c.zone)), 0))
		assert.Equal(t, moment.Format(time.RFC3339Nano), c.want, c.typed+" in "+c.zone)
	}
	for _, typed := range []string{"2026-02-30", "2026-12-30T25:00", "2026-12-30T09:30 PST", "2026-12-30T09:30+99:00"} {
		if moment, err := parseMoment(typed, "from", Zone{}, 0); err == nil {
			t.Errorf("%s was read as %s", typed, moment)
		}
	}
	for _, typed := range []string{"Local", "Mars/Olympus", "../../etc/passwd", "America", "+99:00"} {
		if _, err := ParseZone(typed); err == nil {
			t.Errorf("%s was taken for a zone", typed)
		}
	}
}

// Some of these zones skip or repeat midnight, and Samoa skipped a whole day in 2011.
func TestEachDayStartsWhereTheOneBeforeEnds(t *testing.T) {
	for _, name := range []string{
		"America/Los_Angeles", "America/Santiago", "America/Havana", "Asia/Beirut", "Australia/Lord_Howe", "Pacific/Apia",
	} {
		zone := assert.Must(ParseZone(name))
		for _, year := range []int{2011, 2026, 2040} {
			for day := range 367 {
				date := time.Date(year, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
				start := assert.Must(parseMoment(date, "from", zone, 0)).In(zone.Location())
				if start.Format(time.DateOnly) < date || start.Add(-time.Second).Format(time.DateOnly) >= date {
					t.Errorf("in %s, %s starts at %s", name, date, start)
				}
			}
		}
	}
}

func TestPeriodsAreCountedFromTodayInTheZone(t *testing.T) {
	now := time.Date(2027, 4, 1, 2, 0, 0, 0, time.UTC) // In Los Angeles it is still 31 March.
	zone := assert.Must(ParseZone("America/Los_Angeles"))
	var got []string
	for _, period := range Periods {
		first, last := period.Days(now, zone)
		got = append(got, first[5:]+" "+last[5:])
	}
	assert.Items(t, "days", got, "03-31 03-31", "03-30 03-30", "03-25 03-31", "03-02 03-31", "03-01 03-31", "02-01 02-28")
}
