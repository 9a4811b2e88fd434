package machine

import "github.com/twmb/franz-go/pkg/kerr"

// refusal is the error for one partition of an operator's request. Its zero value is success.
type refusal struct {
	err     *kerr.Error
	message string
}

var noSuchPartition = refusal{kerr.UnknownTopicOrPartition, "There is no such partition."}

func (r refusal) wire() (code int16, message *string) {
	if r.err == nil {
		return 0, nil
	}
	return r.err.Code, &r.message
}
