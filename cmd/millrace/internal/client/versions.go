package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Serves reports whether a broker of the cluster serves a request at that version or a later one.
func (c *Client) Serves(ctx context.Context, key kmsg.Key, version int16) (bool, error) {
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c)
	if err == nil {
		err = RefusalOf(resp.ErrorCode, nil)
	}
	if err != nil {
		return false, fmt.Errorf("ask what the cluster serves: %w", err)
	}
	return slices.ContainsFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == int16(key) && api.MaxVersion >= version
	}), nil
}

// Require is [Client.Serves] for a request without which a command cannot go on. The feature is named in the error.
func (c *Client) Require(ctx context.Context, key kmsg.Key, version int16, feature string) error {
	served, err := c.Serves(ctx, key, version)
	if err == nil && !served {
		err = fmt.Errorf("the cluster does not offer %s", feature)
	}
	return err
}
