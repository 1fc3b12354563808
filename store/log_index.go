package store

import (
	"context"
	"math"
	"math/bits"
)

// This file reads the log's search index. One row has a bit for each block of a span, so a value that
// occurs all the time takes little space.

// SpanBlocks is how many blocks one row of term_blocks stands for: the bits of a BIGINT without its sign.
// It is part of the stored format.
const SpanBlocks = 63

// A Term is a value that events can be searched by, such as a tool's name.
type Term struct{ Facet, Value string }

// termBit returns the parameters that mark a term as occurring in a block.
func termBit(tenantID string, term Term, block int64) addTermBitsParams {
	return addTermBitsParams{
		TenantID: tenantID, Facet: term.Facet, Term: term.Value,
		Span: block / SpanBlocks, Bits: 1 << (block % SpanBlocks),
	}
}

// NextTermBlock returns the first block, from this one on, that holds a term, or ErrNotFound.
func (q *Queries) NextTermBlock(ctx context.Context, tenantID, facet, term string, from int64) (int64, error) {
	rows, err := q.nextTermSpans(ctx, tenantID, facet, term, from/SpanBlocks)
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		if row.Span == from/SpanBlocks {
			row.Bits &= -1 << (from % SpanBlocks)
		}
		if row.Bits != 0 {
			return firstBlockOf(row.Span, row.Bits), nil
		}
	}
	return 0, ErrNotFound
}

// TermSpan returns the blocks of one span in which NextTermBlock finds a term. Block n has the bit n % SpanBlocks.
func (q *Queries) TermSpan(ctx context.Context, tenantID string, term Term, span int64) (int64, error) {
	rows, err := q.nextTermSpans(ctx, tenantID, term.Facet, term.Value, span)
	if err != nil || len(rows) == 0 || rows[0].Span != span {
		return 0, err
	}
	return rows[0].Bits, nil
}

// PreviousTermBlock returns the last block, up to this one, that holds a term, or ErrNotFound.
func (q *Queries) PreviousTermBlock(ctx context.Context, tenantID, facet, term string, upTo int64) (int64, error) {
	rows, err := q.previousTermSpans(ctx, tenantID, facet, term, upTo/SpanBlocks)
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		if row.Span == upTo/SpanBlocks {
			row.Bits &^= -1 << (upTo%SpanBlocks + 1)
		}
		if row.Bits != 0 {
			return lastBlockOf(row.Span, row.Bits), nil
		}
	}
	return 0, ErrNotFound
}

// A BlockRange is the blocks from FirstBlock to LastBlock. It is empty if LastBlock is the lower.
type BlockRange struct{ FirstBlock, LastBlock int64 }

// TermBlockRange returns the first and the last block that hold any term from firstTerm to lastTerm.
func (q *Queries) TermBlockRange(ctx context.Context, tenantID, facet, firstTerm, lastTerm string) (BlockRange, error) {
	rows, err := q.outerTermSpans(ctx, tenantID, facet, firstTerm, lastTerm)
	if len(rows) == 0 {
		return BlockRange{LastBlock: -1}, err
	}
	found := BlockRange{FirstBlock: math.MaxInt64}
	for _, row := range rows {
		found.FirstBlock = min(found.FirstBlock, firstBlockOf(row.Span, row.Bits))
		found.LastBlock = max(found.LastBlock, lastBlockOf(row.Span, row.Bits))
	}
	return found, nil
}

func firstBlockOf(span, set int64) int64 {
	return span*SpanBlocks + int64(bits.TrailingZeros64(uint64(set))) //nolint:gosec // only the bits matter
}

func lastBlockOf(span, set int64) int64 {
	return span*SpanBlocks + int64(bits.Len64(uint64(set))) - 1 //nolint:gosec // only the bits matter
}
