package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"unicode/utf8"
)

// Data is a key, a value or a header's value. In JSON it is null, a string if it is UTF-8, or else {"base64": ...}.
type Data []byte

// MarshalJSON loses no byte.
func (d Data) MarshalJSON() ([]byte, error) {
	switch {
	case d == nil:
		return []byte("null"), nil
	case !utf8.Valid(d):
		return json.Marshal(map[string][]byte{"base64": d})
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(string(d))
	return text.Bytes(), err
}

// UnmarshalJSON reads what MarshalJSON writes.
func (d *Data) UnmarshalJSON(encoded []byte) error {
	var text *string
	var fields map[string][]byte
	switch {
	case json.Unmarshal(encoded, &text) == nil:
		*d = nil
		if text != nil {
			*d = append(Data{}, *text...)
		}
	case json.Unmarshal(encoded, &fields) == nil && len(fields) == 1 && fields["base64"] != nil:
		*d = fields["base64"]
	default:
		return errors.New(`a key or value must be a string, null or {"base64": "..."}`)
	}
	return nil
}

func (d Data) String() string {
	if d == nil {
		return "null"
	}
	return strconv.Quote(string(d))
}
