package wire

const firstFlexibleSASLAuthenticate = 2

// ReadSASLMessage returns what a SaslAuthenticate request carries, which points into body. Peers send it
// before they log in, and kmsg would take some thirty times its size to keep tagged fields that nobody reads.
func ReadSASLMessage(body []byte, version int16) ([]byte, error) {
	d := newDecoder(body, version >= firstFlexibleSASLAuthenticate)
	message := d.nullableBytes()
	d.skipTags()
	return message, d.finish()
}
