package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// This file asks the index which blocks a search has to read.

// setBounds sets first, last and archived.
func (s *search) setBounds(ctx context.Context) error {
	extent, err := s.db.Read.LogExtent(ctx, s.tenantID)
	if err != nil {
		return err
	}
	s.last = extent.Last
	s.first = max(s.filter.After, 0) + 1
	if s.filter.Before > 0 {
		s.last = min(s.last, s.filter.Before-1)
	}
	s.setArchived(extent.Archived)
	if s.filter.From.IsZero() && s.filter.To.IsZero() {
		return nil
	}
	firstBlock, lastBlock, err := s.blocksInPeriod(ctx)
	if err != nil {
		return err
	}
	s.first = max(s.first, firstBlock*store.BlockSize)
	s.last = min(s.last, (lastBlock+1)*store.BlockSize-1)
	// The index of the period may have been archived in the meantime.
	archive, err := ArchiveOf(ctx, s.db.Read, s.tenantID)
	s.setArchived(archive.Seq)
	return err
}

// blocksInPeriod returns the first and the last block with a record in the hours from the filter's From to its To.
// If there is none, the last is -1.
func (s *search) blocksInPeriod(ctx context.Context) (first, last int64, err error) {
	latest := "9999"
	if !s.filter.To.IsZero() {
		latest = hour(s.filter.To.Add(-time.Nanosecond))
	}
	inLog, err := s.db.Read.TermBlockRange(ctx, s.tenantID, hourFacet, hour(s.filter.From), latest)
	if err != nil || !s.filter.ReadsKept() {
		return inLog.FirstBlock, inLog.LastBlock, err
	}
	kept, err := s.db.Read.KeptBlockRange(ctx, s.tenantID, hourFacet, hour(s.filter.From), latest)
	switch {
	case kept.LastBlock < 0:
		return inLog.FirstBlock, inLog.LastBlock, err
	case inLog.LastBlock < 0:
		return kept.FirstBlock, kept.LastBlock, err
	default:
		return min(inLog.FirstBlock, kept.FirstBlock), max(inLog.LastBlock, kept.LastBlock), err
	}
}

// seek returns the nearest block, from this one on and within the bounds, that holds every term, or store.ErrNotFound.
// It asks the index about each term in turn, and moves on whenever a term's nearest block is further away.
func (s *search) seek(ctx context.Context, block int64) (int64, error) {
	for i, agreed := 0, 0; ; i = (i + 1) % len(s.terms) {
		switch {
		case !s.covers(block):
			return 0, store.ErrNotFound
		case s.effortLeft <= 0:
			return 0, UnfinishedError{Before: (block + 1) * store.BlockSize}
		case agreed == len(s.terms):
			return block, nil
		}
		found, err := s.nearest(ctx, s.terms[i], block)
		if err != nil {
			return 0, err
		}
		if found != block {
			block, agreed = found, 0
		}
		agreed++
	}
}

// A blockLookUp asks one index for the nearest block, from a given one on, that holds a term.
type blockLookUp = func(ctx context.Context, tenantID, facet, term string, from int64) (int64, error)

// nearest returns the nearest block, from this one on, that holds a term, or store.ErrNotFound.
// For the user's term, a block with any of the filter's OtherUserIDs counts too.
func (s *search) nearest(ctx context.Context, term store.Term, from int64) (int64, error) {
	indexes, nearer := []blockLookUp{s.db.Read.NextTermBlock, s.db.Read.NextKeptBlock}, slices.Min[[]int64]
	if s.order == NewestFirst {
		indexes, nearer = []blockLookUp{s.db.Read.PreviousTermBlock, s.db.Read.PreviousKeptBlock}, slices.Max[[]int64]
	}
	if s.first > s.archived {
		indexes = indexes[:1]
	}
	values := []string{term.Value}
	if term.Facet == userFacet {
		values = append(values, s.filter.OtherUserIDs...)
	}
	var blocks []int64
	for _, value := range values {
		s.effortLeft -= lookUpEffort
		for _, lookUp := range indexes {
			block, err := lookUp(ctx, s.tenantID, term.Facet, value, from)
			if err == nil {
				blocks = append(blocks, block)
			} else if !errors.Is(err, store.ErrNotFound) {
				return 0, err
			}
		}
	}
	if len(blocks) == 0 {
		return 0, store.ErrNotFound
	}
	return nearer(blocks), nil
}
