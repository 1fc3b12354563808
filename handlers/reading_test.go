package handlers_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These cover how readings are drawn on the page of a request, and how long that takes for large arguments.

func TestReadingsAreDrawnAsText(t *testing.T) {
	s := newSite(t)
	const arguments = `{"patch":"--- a/<i>x\n+++ /dev/null\n@@\n-<script>alert(1)</script>\n+<script>alert(2)</script>"}`
	id := s.Bot.Call("files", "write_file", arguments).ID
	person := s.signedIn(admin)
	for _, path := range []string{"/requests/" + id, "/requests/batch?id=" + id} {
		page := person.get(path).shows(200, "The patch deletes")
		for markup, wanted := range map[string]bool{
			`The patch deletes <bdi dir="ltr" class="quoted">&lt;i&gt;x</bdi>`: true,
			`&lt;script&gt;alert(<mark class="changed">2</mark>)`:              true,
			"<script>alert": false,
			"<i>x":          false,
		} {
			if strings.Contains(page.body, markup) != wanted {
				t.Errorf("%s: having %q is not %v", path, markup, wanted)
			}
		}
	}
}

// repeated returns a text of this size, made of pieces. A %d in the piece stands for its number.
func repeated(piece string, size int) string {
	if !strings.Contains(piece, "%d") {
		return strings.Repeat(piece, size/len(piece))
	}
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		text.WriteString(strings.ReplaceAll(piece, "%d", fmt.Sprint(i)))
	}
	return text.String()
}

// largeCalls returns arguments of 1 MiB: ordinary ones, and those that cost each reader the most.
func largeCalls() map[string]map[string]any {
	const size = 1 << 20
	one := func(name, start, piece string) map[string]any {
		return map[string]any{name: start + repeated(piece, size)}
	}
	edit := func(before, after string) map[string]any {
		return map[string]any{"path": "a", "old_string": repeated(before, size/2), "new_string": repeated(after, size/2)}
	}
	const header = "--- a/x\n+++ b/x\n@@\n"
	var edits []any
	for i := range 9000 {
		edits = append(edits, map[string]string{
			"oldText": fmt.Sprintf("total%d := price * count\nreturn total, nil", i),
			"newText": fmt.Sprintf("total%d := price + count\nreturn total, err", i),
		})
	}
	return map[string]map[string]any{
		"sql/inserts":      one("sql", "", "INSERT INTO orders (id, note) VALUES (%d, 'a note');\n"),
		"sql/deletes":      one("sql", "", "DELETE FROM t%d;"),
		"sql/tiny":         one("sql", "SELECT ", "1,"),
		"sql/nested":       one("sql", "SELECT ", "("),
		"sql/secrets":      one("sql", "SELECT ", "token=a "),
		"shell/script":     one("command", "", "cp build/%d.o /srv/app/ && echo done\n"),
		"shell/tiny":       one("command", "", "a;"),
		"shell/nested":     one("command", "", "$("),
		"shell/secrets":    one("command", "", "export API_TOKEN=abcdef%d\n"),
		"html/mail":        one("html", "<html>", `<p>Some words, and <a href="https://example.com/%d">a link</a>.</p>`),
		"html/nested":      one("html", "<html>", "<b>"),
		"html/hidden":      one("html", "<html>", `<p style="display:none">%d</p>`),
		"html/secrets":     one("html", "<html><p>", "token=a "),
		"diff/patch":       one("patch", "", "--- a/f%d\n+++ b/f%d\n@@ -1,2 +1,2 @@\n same\n-limit = 1\n+limit = 2\n"),
		"diff/tiny":        one("patch", header, "-\n+\n \n"),
		"diff/invisible":   one("patch", header, "+"+strings.Repeat("a\u200b", 200)+"\n"),
		"diff/secrets":     one("patch", header, "+token=a\n"),
		"diff/every line":  edit("old line %d\n", "new line %d\n"),
		"diff/half":        edit("same %d\nold %d\n", "same %d\nnew %d\n"),
		"diff/repetitive":  edit("a\na\na\na\nb\n", "a\na\na\nb\n"),
		"diff/alike lines": edit("the same line\n", strings.Repeat("the same line\n", 500)+"x\n"),
		"diff/words":       edit(repeated("a b ", 1900)+"%d\n", repeated("a c ", 1900)+"%d\n"),
		"diff/edits":       {"path": "a", "edits": edits},
		"yaml/many":        {"files": slices.Repeat([]string{"apiVersion: v1\na:\n" + repeated("- [a]\n", 60_000)}, 17)},
		"json/values":      {"body": `[{"a":1}` + repeated(`,{"a":%d}`, size) + "]"},
		"json/texts":       {"bodies": slices.Repeat([]string{`{"sql":"DELETE FROM t","url":"http://a@b"}`}, size/50)},
	}
}

// The goal for each is 100 ms.
func BenchmarkRequestPage1MiB(b *testing.B) {
	calls := largeCalls()
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		b.Run(name, func(b *testing.B) {
			s := serve(b, local, querytest.New)
			person := s.signedIn(admin)
			id := s.Bot.Call("files", "write_file", string(assert.Must(json.Marshal(calls[name])))).ID
			var size int64
			for b.Loop() {
				response := person.open(http.MethodGet, "/requests/"+id, nil)
				size = assert.Must(io.Copy(io.Discard, response.Body))
				assert.NoError(b, response.Body.Close())
				if response.StatusCode != http.StatusOK {
					b.Fatal(response.Status)
				}
			}
			b.ReportMetric(float64(size>>10), "KiB/page")
		})
	}
}
