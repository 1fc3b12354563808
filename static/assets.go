package static

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// This file prepares the embedded files for a slow link: the style sheets are joined, and text is compressed once.

// StyleSheet is the name of all the style sheets as one file. A browser draws nothing until it has them all.
const StyleSheet = "all.css"

// styleSheets are the parts of StyleSheet, in order.
var styleSheets = []string{
	"third_party/tabler.min.css", "theme.css", "layout.css", "lists.css", "request.css", "decision.css",
	"preview.css", "notify.css", "bounds.css", "reading.css", "admin.css", "policies.css", "people.css", "insights.css",
	"search.css",
	"pause.css", "transcript.css",
}

// compressible are the extensions of the files that are not compressed already.
var compressible = []string{".css", ".js", ".svg"}

// An asset is a file that can be asked for.
type asset struct {
	name string
	// content and compressed do their work on the first call, so that an unused file takes no memory.
	content, compressed func() []byte
}

// assets returns every asset by its name.
var assets = sync.OnceValue(func() map[string]asset {
	all := map[string]asset{StyleSheet: newAsset(StyleSheet, styleSheets...)}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = newAsset(name, name)
		}
		return err
	})
	if err != nil {
		panic(err) // embedded files cannot fail to be read
	}
	return all
})

// newAsset returns an asset that is made of one or more embedded files.
func newAsset(name string, parts ...string) asset {
	read := func() []byte {
		contents := make([][]byte, len(parts))
		for i, part := range parts {
			content, err := files.ReadFile(part)
			if err != nil {
				panic(err) // the names are in the source code
			}
			contents[i] = content
		}
		return bytes.Join(contents, []byte("\n"))
	}
	compress := func() []byte {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		// Writing to memory cannot fail.
		_, _ = writer.Write(read())
		_ = writer.Close()
		return compressed.Bytes()
	}
	return asset{name: name, content: sync.OnceValue(read), compressed: sync.OnceValue(compress)}
}

func (a asset) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	content := a.content
	if slices.Contains(compressible, path.Ext(a.name)) {
		w.Header().Add("Vary", "Accept-Encoding")
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			content = a.compressed
		}
	}
	http.ServeContent(w, r, a.name, time.Time{}, bytes.NewReader(content()))
}
