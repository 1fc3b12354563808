package query

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file finds the person whom a filter of the log names, among present and removed people.

// logPeople returns everybody who has an account, and then everybody who had one.
func (rd *reading) logPeople(ctx context.Context) ([]Named, error) {
	var people []Named
	for _, user := range rd.snap.Users {
		people = append(people, Named{
			ID: user.ID, Name: user.DisplayName(), Email: user.Email, Keywords: search.PersonTexts(user),
		})
	}
	removed, err := rd.lookups.RemovedPeople(ctx, rd.snap.ID)
	if err != nil {
		return nil, fmt.Errorf("listing the removed people: %w", err)
	}
	for _, p := range removed {
		people = append(people, Named{ID: p.ID, Name: p.Name, Email: p.Email, Removed: true})
	}
	return people, nil
}

// addressInText finds the address in a text such as "Sam Lee <sam@example.com>" or "Sam Lee (sam@example.com)".
var addressInText = regexp.MustCompile(`[^\s<>(),]+@[^\s<>(),]+`)

// personIDs returns the ids of the person who was typed. An address has several if its account was removed and made
// again. A text that names nobody is returned unchanged, to be used as an id.
func personIDs(typed string, people []Named) ([]string, error) {
	if typed == "" {
		return nil, nil
	}
	if name, isCommand := strings.CutSuffix(typed, CommandLineMark); isCommand {
		return []string{"cli:" + name}, nil
	}
	where := func(keep func(Named) bool) []Named {
		return slices.DeleteFunc(slices.Clone(people), func(p Named) bool { return !keep(p) })
	}
	email := config.NormalEmail(addressInText.FindString(typed))
	found := where(func(p Named) bool { return p.Email == config.NormalEmail(typed) || p.Email == email })
	if len(found) == 0 {
		found = where(func(p Named) bool { return !p.Removed && strings.EqualFold(p.Name, typed) })
	}
	if len(found) == 0 {
		found = where(func(p Named) bool { return strings.EqualFold(p.Name, typed) })
	}
	if len(found) == 0 {
		return []string{typed}, nil
	}

	var ids, emails []string
	for _, p := range found {
		emails = append(emails, p.Email)
		if p.ID != "" {
			ids = append(ids, p.ID)
		}
	}
	emails = slices.Compact(slices.Sorted(slices.Values(emails)))
	switch {
	case len(emails) > 1:
		const message = "Several people are called %q. Give an address: %s."
		return []string{typed}, fault.New(fault.Invalid, message, typed, listOf(emails)).On("person")
	case len(ids) == 0:
		const message = "%s was removed, and no record can be shown to be theirs. " +
			"To see those of everybody called %q, filter by the column userName."
		return []string{typed}, fault.New(fault.Invalid, message, emails[0], found[0].Name).On("person")
	}
	return ids, nil
}
