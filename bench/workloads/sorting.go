// Formats, sorts and counts words for about a second.
package main

import (
	"fmt"
	"sort"
)

func main() {
	seed, counts := uint64(1), map[string]int{}
	for round := 0; round < 60; round++ {
		var words []string
		for i := 0; i < 30000; i++ {
			seed = seed*6364136223846793005 + 1
			words = append(words, fmt.Sprintf("%x", seed>>48))
		}
		sort.Strings(words)
		for _, word := range words {
			counts[word]++
		}
	}
	fmt.Println(len(counts), "words")
}
