package wire

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// ReplaceInvalidText makes every string of a request what Kafka would have read; see [kafka.Text].
func ReplaceInvalidText(req kmsg.Request) error {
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
		for i := range v.NumField() { //nolint:modernize // Fields also describes each one, and every request comes here
			if !replaceInvalidText(v.Field(i)) {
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
