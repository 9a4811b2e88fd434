package znode

import (
	"slices"
	"testing"
)

func FuzzDecodeToken(f *testing.F) {
	f.Add([]byte(`{"version":1,"owner":"User%3Aann","renewers":["User%3ACN%3Db%20b"],"issueTimestamp":1,"maxTimestamp":3,"expiryTimestamp":2,"tokenId":"id"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		token, err := decodeToken(data)
		if err != nil {
			return
		}
		again, err := decodeToken(token.encode())
		if err != nil || again.Owner != token.Owner || again.Requester != token.Requester || !slices.Equal(again.Renewers, token.Renewers) {
			t.Errorf("%+v came back as %+v, %v", token, again, err)
		}
	})
}
