package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
)

// expandKeys turns dump's old syntax into flags: "0ubf 64 - /usr" becomes
// "-0 -u -b 64 -f - /usr". Long flags may stand anywhere among the words.
func expandKeys(fs *pflag.FlagSet, args []string) ([]string, error) {
	var out []string
	rest := args
	// nextWord copies any long flags to out, and returns the first word after them.
	nextWord := func() (string, bool) {
		for len(rest) > 0 {
			word := rest[0]
			rest = rest[1:]
			name, long := strings.CutPrefix(word, "--")
			if !long || name == "" {
				return word, true
			}
			out = append(out, word)
			if takesValue(fs.Lookup(name)) && len(rest) > 0 {
				out, rest = append(out, rest[0]), rest[1:]
			}
		}
		return "", false
	}

	keys, _ := nextWord()
	if !areKeys(keys, rest) {
		return args, nil
	}
	for _, key := range strings.Split(keys, "") {
		flag := fs.ShorthandLookup(key)
		if flag == nil {
			return nil, fmt.Errorf("unknown key %s in %q", key, keys)
		}
		if !takesValue(flag) {
			out = append(out, "-"+key)
		} else if value, ok := nextWord(); ok {
			out = append(out, "-"+key, value)
		} else {
			return nil, fmt.Errorf("the key %s needs a value", key)
		}
	}
	return append(out, rest...), nil
}

func takesValue(flag *pflag.Flag) bool { return flag != nil && flag.NoOptDefVal == "" }

// areKeys reports whether the first word is a string of keys, and not a source such as disk.img or usr.
func areKeys(word string, rest []string) bool {
	notKey := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if word == "" || strings.ContainsFunc(word, notKey) {
		return false
	}
	return len(rest) > 0 || unicode.IsDigit(rune(word[0])) || word == "W" || word == "w"
}
