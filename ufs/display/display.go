// Package display makes names from a volume, an archive or a command line safe
// to print.
package display

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text replaces each byte that a terminal would not show as text with \xNN. Applying it again changes nothing.
func Text(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			for _, b := range []byte(s[:size]) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		}
		s = s[size:]
	}
	return out.String()
}
