-- The log's search index: which blocks of records hold each term.
--
-- The reads leave out rows that the gateway never writes: those that mark no block, and those whose span is so far out
-- that its records' numbers would overflow. Somebody could otherwise add such rows to hide the real ones from a search.

-- name: addTermBits :exec
INSERT INTO term_blocks (tenant_id, facet, term, span, bits) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant_id, facet, term, span) DO UPDATE SET bits = term_blocks.bits | excluded.bits;

-- name: nextTermSpans :many
SELECT span, bits FROM term_blocks
WHERE tenant_id = $1 AND facet = $2 AND term = $3 AND span >= $4 AND span < 1000000000000 AND bits > 0
ORDER BY span LIMIT 2;

-- name: previousTermSpans :many
SELECT span, bits FROM term_blocks
WHERE tenant_id = $1 AND facet = $2 AND term = $3 AND span <= $4 AND span >= 0 AND bits > 0
ORDER BY span DESC LIMIT 2;

-- outerTermSpans gives the rows of the first and the last span that hold any term of a range.
-- name: outerTermSpans :many
WITH hits AS (
    SELECT span, bits FROM term_blocks
    WHERE tenant_id = $1 AND facet = $2 AND term >= sqlc.arg(first_term) AND term <= sqlc.arg(last_term)
        AND span >= 0 AND span < 1000000000000 AND bits > 0
)
SELECT span, bits FROM hits WHERE span = (SELECT MIN(span) FROM hits) OR span = (SELECT MAX(span) FROM hits);

-- name: NextTerm :one
SELECT term FROM term_blocks WHERE tenant_id = $1 AND facet = $2 AND term > $3 ORDER BY term LIMIT 1;

-- ListTerms gives the first values of a facet that any record has, kept records included. It steps from each value to
-- the next, so it does not read the many rows that one value has in a long log.
-- name: ListTerms :many
WITH RECURSIVE found AS (
    SELECT CAST('' AS TEXT) AS term, CAST(0 AS BIGINT) AS step
    UNION ALL
    SELECT (
        SELECT MIN(following.term) FROM (
            SELECT MIN(t.term) AS term FROM term_blocks t WHERE t.tenant_id = $1 AND t.facet = $2 AND t.term > found.term
            UNION ALL
            SELECT MIN(k.term) FROM kept_terms k WHERE k.tenant_id = $1 AND k.facet = $2 AND k.term > found.term
        ) following
    ), found.step + 1
    FROM found WHERE found.term IS NOT NULL AND found.step < CAST(sqlc.arg(most) AS BIGINT)
)
SELECT CAST(found.term AS TEXT) FROM found WHERE found.term <> '' ORDER BY found.step;
