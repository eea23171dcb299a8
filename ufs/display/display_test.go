package display

import "testing"

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"plain näme": "plain näme",
		"a\nb\t":     `a\x0ab\x09`,
		"\x1b[2J":    `\x1b[2J`,
		"\xff":       `\xff`,
		"\u202egpj":  `\xe2\x80\xaegpj`,
	} {
		if got := Text(text); got != want || Text(got) != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}
