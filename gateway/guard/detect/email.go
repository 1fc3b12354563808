package detect

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds email addresses.

// fileExtensions end names such as logo@2x.png and getty@tty1.service. None of them is a top-level domain.
var fileExtensions = strings.Fields(`png jpg jpeg gif svg webp avif heic ico bmp tif tiff pdf css scss js mjs cjs jsx
	ts tsx json html txt csv xml yaml yml toml lock log patch gz tgz tar wasm webm service socket timer slice scope`)

// findEmails is the Finder for email addresses.
func findEmails(_, text string) (found [][]int) {
	for from := 0; ; {
		offset := strings.IndexByte(text[from:], '@')
		if offset < 0 {
			return found
		}
		at := from + offset
		start := from + mailboxStart(text[from:at])
		end := at + 1 + domainLength(text[at+1:])
		from = at + 1
		if start < at && end > at+1 && isAddress(text, start, at, end) {
			found = append(found, []int{start, end})
			from = end
		}
	}
}

// mailboxStart returns where the part of an address before its @ begins, in the text that ends at the @.
func mailboxStart(text string) int {
	rest := strings.TrimRightFunc(text, func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._%+'-", r)
	})
	mailbox := strings.TrimLeft(text[len(rest):], "'.+-") // such as an opening quote, or the sign of a line in a diff
	return len(text) - len(mailbox)
}

// domainLength returns the length of the domain name that the text begins with, or 0.
func domainLength(text string) (length int) {
	rest := strings.TrimLeftFunc(text, func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '.'
	})
	offset := 0
	for label := range strings.SplitSeq(text[:len(text)-len(rest)], ".") {
		if label == "" {
			break
		}
		topLevel := label[:len(label)-len(strings.TrimLeftFunc(label, unicode.IsLetter))]
		if offset > 0 && utf8.RuneCountInString(topLevel) >= 2 {
			length = offset + len(topLevel)
		}
		offset += len(label) + 1
	}
	return length
}

// isAddress rules out other things that are written with an @: file names, Git remotes, the ids of mails,
// Java's objects and the user part of a URL.
func isAddress(text string, start, at, end int) bool {
	topLevel := text[at+strings.LastIndexByte(text[at:end], '.')+1 : end]
	if slices.Contains(fileExtensions, strings.ToLower(topLevel)) {
		// An address can be part of a file's name, as in ann@example.com.pdf.
		return !digits[text[at+1]] && domainLength(text[at+1:end-len(topLevel)]) > 0
	}
	isMessageID := strings.EqualFold(text[max(0, start-len("-id: <")):start], "-id: <")
	if text[start:at] == "git" || isMessageID || digits[text[at+1]] && hasByte(text, end, '(') {
		return false
	}
	const longestUser = 128
	before := text[max(0, start-longestUser):start]
	scheme := strings.LastIndex(before, "://")
	return scheme < 0 || strings.ContainsAny(before[scheme+len("://"):], "/?# \t\r\n\"',;|<>")
}
