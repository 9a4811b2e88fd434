package kafka

import "testing"

func TestEachReleaseSpeaksAsKafkaDoes(t *testing.T) {
	for version, want := range map[string]Protocol{
		"2.8-IV0": {4, 6, 3, 12, 0, 1, false, false, false, false, false, false},
		"2.8":     {5, 7, 3, 12, 0, 1, false, false, false, false, false, false},
		"2.8.2":   {5, 7, 3, 12, 0, 1, false, false, false, false, false, false},
		"3.0-IV0": {5, 7, 3, 12, 0, 1, true, false, false, false, false, false},
		"3.0":     {5, 7, 3, 12, 0, 1, true, false, false, true, false, false},
		"3.1":     {5, 7, 3, 13, 0, 1, true, false, false, true, false, false},
		"3.2":     {6, 7, 3, 13, 1, 1, true, true, false, true, false, false},
		"3.3":     {6, 7, 3, 13, 2, 2, true, true, false, true, false, false},
		"3.4":     {7, 8, 4, 13, 2, 2, true, true, false, true, false, false},
		"3.5-IV0": {7, 8, 4, 14, 2, 2, true, true, false, true, true, false},
		"3.5":     {7, 8, 4, 15, 3, 2, true, true, false, true, true, false},
		"3.6":     {7, 8, 4, 15, 3, 2, true, true, true, true, true, false},
		"3.7-IV3": {7, 8, 4, 15, 3, 2, true, true, true, true, true, false},
		"3.7":     {7, 8, 4, 16, 3, 2, true, true, true, true, true, false},
		"3.8":     {7, 8, 4, 16, 3, 2, true, true, true, true, true, false},
		"3.9":     {7, 8, 4, 17, 3, 2, true, true, true, true, true, true},
	} {
		if got, found := FindProtocol(version); !found || got != want {
			t.Errorf("%s is %+v, want %+v", version, got, want)
		}
	}
}

func TestOtherVersionsAreNotFound(t *testing.T) {
	for _, version := range []string{"", "3", "2.7", "2.7-IV2", "0.11.0", "2.8-IV2", "3.9-", "3.10", "4.0"} {
		if _, found := FindProtocol(version); found {
			t.Errorf("%q was found", version)
		}
	}
}
