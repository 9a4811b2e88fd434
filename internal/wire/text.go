package wire

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ReplaceInvalidText makes the strings of a request what Kafka would have read; see [kafka.Text]. It leaves
// those that may name something which is stored under their very bytes.
func ReplaceInvalidText(req kmsg.Request) error {
	switch req.(type) {
	case *kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest:
		return nil // Such a setting is refused later on, as it may be a password.
	case *kmsg.AlterUserSCRAMCredentialsRequest, *kmsg.DescribeUserSCRAMCredentialsRequest, *kmsg.AlterClientQuotasRequest:
		return nil
	}
	if !replaceInvalidText(reflect.ValueOf(req), field{}) {
		return fmt.Errorf("%w: a string is not UTF-8, and too long once those bytes are replaced", ErrMalformed)
	}
	return nil
}

// replaceInvalidText works on v, which is the value of a field or a part of that.
func replaceInvalidText(v reflect.Value, of field) (fits bool) {
	switch v.Kind() {
	case reflect.String:
		text, fits := kafka.Text(v.String())
		if fits && text == v.String() || of.holdsIDs() {
			return true
		}
		v.SetString(text)
		return fits
	case reflect.Pointer:
		return replaceInvalidText(v.Elem(), of)
	case reflect.Struct:
		for i := range v.NumField() {
			if !replaceInvalidText(v.Field(i), field{v.Type(), i}) {
				return false
			}
		}
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind != reflect.String && kind != reflect.Struct {
			break
		}
		for i := range v.Len() {
			if !replaceInvalidText(v.Index(i), of) {
				return false
			}
		}
	}
	return true
}

// field is a field of a struct. Looking up its name is slow, so that is done only for a string that would change.
type field struct {
	owner reflect.Type
	index int
}

// holdsIDs reports whether the field has group ids or transactional ones, which their coordinator resolves.
func (f field) holdsIDs() bool {
	switch f.owner.Field(f.index).Name {
	case "Group", "Groups", "TransactionalID", "TransactionalIDs", "CoordinatorKey", "CoordinatorKeys":
		return true
	default:
		return false
	}
}
