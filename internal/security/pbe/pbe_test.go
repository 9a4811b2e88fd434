package pbe

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"math"
	"testing"
)

func algorithm(tb testing.TB, id asn1.ObjectIdentifier, parameters ...any) pkix.AlgorithmIdentifier {
	tb.Helper()
	return pkix.AlgorithmIdentifier{Algorithm: id, Parameters: asn1.RawValue{FullBytes: sequence(tb, parameters...)}}
}

func sequence(tb testing.TB, fields ...any) []byte {
	tb.Helper()
	der, err := asn1.Marshal(fields)
	if err != nil {
		tb.Fatal(err)
	}
	return der
}

// samples returns noise as an encrypted key in each family of schemes, and as a MAC.
func samples(tb testing.TB, cost int) (keys, macs [][]byte) {
	tb.Helper()
	salt, noise := []byte("saltsalt"), make([]byte, 48)
	aes := pkix.AlgorithmIdentifier{
		Algorithm:  asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 2},
		Parameters: asn1.RawValue{Tag: asn1.TagOctetString, Bytes: noise[:16]},
	}
	pbes2 := asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	pbkdf2 := algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}, salt, cost, 32)
	for _, scheme := range []pkix.AlgorithmIdentifier{
		algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 1}, salt, cost),
		algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 6}, salt, cost),
		algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 3}, salt, cost),
		algorithm(tb, asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 42, 2, 19, 1}, salt, cost),
		algorithm(tb, pbes2, pbkdf2, aes),
		algorithm(tb, pbes2, algorithm(tb, asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11591, 4, 11}, salt, cost, 1, 1), aes),
	} {
		keys = append(keys, sequence(tb, scheme, noise))
	}
	hmac := algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9})
	for _, mac := range []pkix.AlgorithmIdentifier{
		algorithm(tb, asn1.ObjectIdentifier{1, 3, 14, 3, 2, 26}),
		algorithm(tb, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 14}, pbkdf2, hmac),
	} {
		macs = append(macs, sequence(tb, []any{mac, noise}, salt, cost))
	}
	return keys, macs
}

func TestWorkIsBounded(t *testing.T) {
	for cost, want := range map[int]error{2: ErrWrongPassword, math.MaxInt: errTooCostly, 0: errDamaged, -1: errDamaged} {
		budget := Budget{Iterations: 1000}
		keys, macs := samples(t, cost)
		for i, key := range keys {
			if _, err := budget.DecryptKey(key, "hunter2"); !errors.Is(err, want) {
				t.Errorf("key %d with %d iterations: %v", i, cost, err)
			}
		}
		for i, mac := range macs {
			if err := budget.CheckMAC(mac, nil, "hunter2"); !errors.Is(err, want) {
				t.Errorf("MAC %d with %d iterations: %v", i, cost, err)
			}
		}
	}
}

func TestTheBudgetIsForAWholeFile(t *testing.T) {
	budget := Budget{Iterations: 3}
	keys, _ := samples(t, 2)
	for _, want := range []error{ErrWrongPassword, errTooCostly} {
		if _, err := budget.DecryptKey(keys[0], "hunter2"); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestRC2HasTheVectorOfItsRFC(t *testing.T) {
	key, _ := hex.DecodeString("88bca90e90875a7f0f79c384627bafb2")
	data, _ := hex.DecodeString("2269552ab0f85ca6")
	block, err := newRC2(key)
	if err != nil {
		t.Fatal(err)
	}
	block.Decrypt(data, data)
	if !bytes.Equal(data, make([]byte, 8)) {
		t.Errorf("got %x", data)
	}
}

func FuzzDecrypt(f *testing.F) {
	keys, macs := samples(f, 2)
	jks := sequence(f, algorithm(f, asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 42, 2, 17, 1, 1}), make([]byte, 50))
	for _, der := range append(append(keys, macs...), jks) {
		f.Add(der, "hunter2")
	}
	f.Fuzz(func(t *testing.T, der []byte, password string) {
		budget := Budget{Iterations: 100}
		_, _ = budget.DecryptKey(der, password) // noise can be a short sequence
		if budget.CheckMAC(der, nil, password) == nil || budget.Iterations < 0 {
			t.Errorf("noise passes for a MAC, or the budget is overdrawn: %d", budget.Iterations)
		}
	})
}
