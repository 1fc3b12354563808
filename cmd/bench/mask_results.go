package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file makes the large results that guardrails are measured on. They are the same in every run.

// A resultKind is one kind of large result.
type resultKind struct {
	name string
	// piece returns the next line or row, and wrap makes a result's members of all of them.
	piece func(r *rand.Rand) string
	wrap  func(pieces string) string
}

var resultKinds = []resultKind{
	{"prose", sentence(englishWords), asText},
	{"Russian and Chinese", sentence(nonLatinWords), asText},
	{"source code", sourceLines, asText},
	{"log", logLine, asText},
	{"CSV of orders", orderLine, func(rows string) string { return asText("id,day,item,count,price\n" + rows) }},
	{"CSV of people", personLine, func(rows string) string { return asText("id,name,email,phone,city\n" + rows) }},
	{"JSON in text", record, func(rows string) string { return asText("[" + rows + "null]") }},
	{"structured", record, func(rows string) string {
		return `"content":[],"structuredContent":{"rows":[` + rows + `null]}`
	}},
	{"base64 of a file", randomBase64, func(digits string) string {
		return `"content":[{"type":"resource","resource":{"uri":"file:///data.bin","blob":"` + digits + `"}}]`
	}},
}

// members returns the members of a result of about a size, as JSON.
func (k resultKind) members(size int) string {
	r := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // sample data
	var pieces strings.Builder
	fill := func(length int) {
		for pieces.Len() < length {
			pieces.WriteString(k.piece(r))
		}
	}
	// The first part shows how much escapes add.
	fill(size / 32)
	growth := float64(len(k.wrap(pieces.String()))) / float64(pieces.Len())
	fill(int(float64(size) / growth))
	return k.wrap(pieces.String())
}

func asText(text string) string {
	return `"content":[{"type":"text","text":` + string(wire.String(text)) + `}]`
}

func oneOf(r *rand.Rand, words []string) string { return words[r.IntN(len(words))] }

var (
	englishWords = strings.Fields(`the of and to in a is that for it as was with be by on not this are or from at which
		but have an they were their one all we can has there been if more when will would who so the of and to in a
		customer order delivery report quarter revenue meeting agreement responsibility international schedule team
		review payment support warehouse, however, decision key project 2024 12% long-term don't recommendations`)
	nonLatinWords = strings.Fields(`и в не на что заказ клиент доставка отчёт квартал выручка встреча договор поддержка
		склад, решение 2024 客户的订单已经发货 本季度收入增长 会议推迟到下周 请查看附件中的报告。`)
	codeNames = strings.Fields(`err ctx request response userID buffer config options result index name value items
		handleRequest parseConfiguration maxRetryCount connection_pool key token length offset`)
	cities = []string{"Berlin", "São Paulo", "Osaka", "Lagos", "Toronto", "Kraków"}
)

// rarely returns, once in a thousand times, something for each kind of guardrail to find.
func rarely(r *rand.Rand) string {
	if r.IntN(1000) > 0 {
		return ""
	}
	return fmt.Sprintf(" ann%d@example.com EMP-%06d confidential password=x%x ", r.IntN(99), r.IntN(1e6), r.Uint64())
}

func sentence(words []string) func(*rand.Rand) string {
	return func(r *rand.Rand) string {
		line := make([]string, 5+r.IntN(20))
		for i := range line {
			line[i] = oneOf(r, words)
		}
		return strings.Join(line, " ") + rarely(r) + oneOf(r, []string{". ", ". ", "? ", ".\n\n"})
	}
}

func sourceLines(r *rand.Rand) string {
	format := oneOf(r, []string{
		"func (s *Server) %s(%s context.Context, %s []byte) error {\n",
		"\t%s, err := s.%s(%s, 1024)\n",
		"\tif %s != nil && len(%s) > 0 {\n\t\treturn fmt.Errorf(\"reading %s: %%w\\n\", err)\n\t}\n",
		"\t// %s is checked before %s, since %s may be empty.\n",
		"\t%s[%s] = append(%s, 0x1f)\n}\n\n",
	})
	return fmt.Sprintf(format, oneOf(r, codeNames), oneOf(r, codeNames), oneOf(r, codeNames)) + rarely(r)
}

func day(r *rand.Rand) string { return fmt.Sprintf("2026-%02d-%02d", 1+r.IntN(12), 1+r.IntN(28)) }

func logLine(r *rand.Rand) string {
	return fmt.Sprintf("%s %02d:%02d:%02d.%03d INFO 10.0.%d.%d GET /api/v2/%s/%d?page=%d status=200 took=%dms "+
		"trace=%016x%016x%s\n", day(r), r.IntN(24), r.IntN(60), r.IntN(60), r.IntN(1000), r.IntN(256), r.IntN(256),
		oneOf(r, codeNames), r.IntN(1e6), r.IntN(9), r.IntN(900), r.Uint64(), r.Uint64(), rarely(r))
}

func orderLine(r *rand.Rand) string {
	return fmt.Sprintf("%d,%s,SKU-%05d%s,%d,%.2f\n", r.IntN(1e9), day(r), r.IntN(1e5), rarely(r), r.IntN(20),
		r.Float64()*500)
}

// personLine has an address and a phone number to mask in every row.
func personLine(r *rand.Rand) string {
	return fmt.Sprintf("%d,%s %s,user%d@example.com,+1 415 555 %04d,%s%s\n", r.IntN(1e7), oneOf(r, givenNames),
		oneOf(r, familyNames), r.IntN(1e7), r.IntN(1e4), oneOf(r, cities), rarely(r))
}

func record(r *rand.Rand) string {
	const format = `{"id":%d,"name":"%s %s","city":%q,"createdAt":"%sT08:30:00Z","total":%.2f,"paid":true,` +
		`"note":"the %s of the %s is attached%s"},`
	return fmt.Sprintf(format, r.IntN(1e7), oneOf(r, givenNames), oneOf(r, familyNames), oneOf(r, cities), day(r),
		r.Float64()*500, oneOf(r, englishWords), oneOf(r, englishWords), rarely(r))
}

func randomBase64(r *rand.Rand) string {
	data := make([]byte, 48)
	for i := range data {
		data[i] = byte(r.Uint32()) //nolint:gosec // only the low bits are wanted
	}
	return base64.StdEncoding.EncodeToString(data)
}
