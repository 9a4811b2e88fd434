// Package oauth validates and obtains the tokens of SASL OAUTHBEARER (RFC 7628).
//
// A [Validator] accepts a JWT only if one of the provider's public keys has signed it. A [Login] gets tokens with
// client credentials, or from a file. Both are safe for concurrent use, are made without using the network, and keep
// what they last fetched while the provider is down. Each has at most one fetch under way, on a goroutine that ends
// with it, so there is nothing to close.
//
// URLs come from [Settings] alone, never from a token or a redirect. No error holds a token or a secret.
package oauth
