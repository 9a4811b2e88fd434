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
	if !replaceInvalidText(reflect.ValueOf(req)) {
		return fmt.Errorf("%w: a string is not UTF-8, and too long once those bytes are replaced", ErrMalformed)
	}
	return nil
}

func replaceInvalidText(v reflect.Value) (fits bool) {
	switch v.Kind() {
	case reflect.String:
		text, fits := kafka.Text(v.String())
		v.SetString(text)
		return fits
	case reflect.Pointer:
		return replaceInvalidText(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if !holdsIDs(v, i) && !replaceInvalidText(v.Field(i)) {
				return false
			}
		}
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind != reflect.String && kind != reflect.Struct {
			break
		}
		for i := range v.Len() {
			if !replaceInvalidText(v.Index(i)) {
				return false
			}
		}
	}
	return true
}

// holdsIDs reports whether a field of a struct has group ids or transactional ones, which their coordinator resolves.
func holdsIDs(v reflect.Value, field int) bool {
	t := v.Field(field).Type()
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.String {
		return false
	}
	switch v.Type().Field(field).Name {
	case "Group", "Groups", "TransactionalID", "TransactionalIDs", "CoordinatorKey", "CoordinatorKeys":
		return true
	default:
		return false
	}
}
