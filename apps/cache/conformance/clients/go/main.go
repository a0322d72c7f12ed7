// Checks the server at the given address with gomemcache, and prints "ok".
package main

import (
	"bytes"
	"fmt"
	"log"
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

func expect(actual, expected any) {
	if actual != expected {
		_ = log.Output(2, fmt.Sprintf("got %v, expected %v", actual, expected))
		os.Exit(1)
	}
}

func must[T any](result T, err error) T {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
	return result
}

func item(key, value string) *memcache.Item {
	return &memcache.Item{Key: key, Value: []byte(value)}
}

func stores(client *memcache.Client) {
	expect(client.Replace(item("k", "b")), memcache.ErrNotStored)
	expect(client.Add(&memcache.Item{Key: "k", Value: []byte("b"), Flags: math.MaxUint32}), nil)
	expect(client.Add(item("k", "x")), memcache.ErrNotStored)
	expect(client.Append(item("k", "c")), nil)
	expect(client.Prepend(item("k", "a")), nil)
	found := must(client.GetAndTouch("k", 1000))
	expect(string(found.Value), "abc")
	expect(found.Flags, uint32(math.MaxUint32))
	expect(client.Touch("k", -1), nil)
	expect(client.Delete("k"), memcache.ErrCacheMiss)

	large := strings.Repeat("0123456789", 100_000)
	expect(client.Set(item("large", large)), nil)
	expect(bytes.Equal(must(client.Get("large")).Value, []byte(large)), true)
	expect(strings.Contains(fmt.Sprint(client.Set(item("large", large+large))), "too large"), true)
}

func swaps(client *memcache.Client) {
	expect(client.Set(item("k", "10")), nil)
	found := must(client.Get("k"))
	expect(client.CompareAndSwap(found), nil)
	expect(client.CompareAndSwap(found), memcache.ErrCASConflict)
	expect(must(client.Increment("k", 5)), uint64(15))
	expect(must(client.Decrement("k", 20)), uint64(0))
	expect(client.Delete("k"), nil)
	expect(client.CompareAndSwap(found), memcache.ErrCacheMiss)
}

// Several connections add to the same counters, and no addition is lost.
func contention(client *memcache.Client) {
	const workers = 4
	var keys []string
	for number := 0; number < 50; number++ {
		keys = append(keys, fmt.Sprint("counter", number))
		expect(client.Set(item(keys[number], "0")), nil)
	}
	var group sync.WaitGroup
	for worker := 0; worker < workers; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for _, key := range keys {
				must(client.Increment(key, 1))
			}
		}()
	}
	group.Wait()
	found := must(client.GetMulti(append(keys, "absent")))
	expect(len(found), len(keys))
	for _, counter := range found {
		expect(string(counter.Value), fmt.Sprint(workers))
	}
	expect(client.FlushAll(), nil)
	expect(len(must(client.GetMulti(keys))), 0)
}

func main() {
	log.SetFlags(log.Lshortfile)
	client := memcache.New(os.Args[1])
	client.Timeout = 20 * time.Second
	expect(client.Ping(), nil)
	stores(client)
	swaps(client)
	contention(client)
	fmt.Println("ok")
}
