// Package exported holds only tests, which pin what other modules can import
// from this one. A released name is kept for good, so a line may be added to
// the lists in testdata but not changed or removed. After a deliberate addition:
//
//	go test ./internal/exported -update
package exported
