package console

import (
	"net/http"
	"strconv"
	"strings"
)

const rowsPerPage = 50

// list is one page of rows.
type list[T any] struct {
	Rows    []T `json:"rows"`
	Skipped int `json:"skipped"`
	Total   int `json:"total"`
	Page    int `json:"page"` // from 1
	Pages   int `json:"pages"`
}

// pageOf returns the page nearest to the one asked for, as a list may have shrunk since its link was made.
func pageOf[T any](rows []T, asked string, size int) list[T] {
	pages := max(1, (len(rows)+size-1)/size)
	page, _ := strconv.Atoi(asked) // without a number, the first
	page = min(max(page, 1), pages)
	skipped := (page - 1) * size
	return list[T]{Rows: rows[skipped:min(skipped+size, len(rows))], Skipped: skipped, Total: len(rows), Page: page, Pages: pages}
}

// searchOf returns a test for the names that hold the request's search text, in any letter case.
func searchOf(r *http.Request) func(name string) bool {
	text := strings.ToLower(strings.TrimSpace(r.FormValue("q")))
	return func(name string) bool { return strings.Contains(strings.ToLower(name), text) }
}
