package core

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/driver"
)

func TestAFullPinnedCacheEvictsWhatWasUnusedForLongest(t *testing.T) {
	const quarter = maxCachedPinned / 4
	block := func(addr driver.Ptr, quarters int) driver.Memory {
		return driver.Memory{Addr: addr, Bytes: quarters * quarter}
	}
	var cache pinnedCache
	for _, m := range []driver.Memory{block(1, 1), block(2, 2), block(3, 1)} {
		require.Empty(t, cache.put(m))
	}
	reused, ok := cache.take(2 * quarter)
	require.True(t, ok)
	require.Empty(t, cache.put(reused))

	assert.Equal(t, []driver.Memory{block(1, 1), block(3, 1)}, cache.put(block(4, 2)))
	assert.Equal(t, []driver.Memory{block(5, 5)}, cache.put(block(5, 5)), "a block that can never fit evicts nothing")
	_, ok = cache.take(quarter)
	assert.False(t, ok)
	assert.Equal(t, []driver.Memory{block(2, 2), block(4, 2)}, cache.clear())
	assert.Zero(t, cache.bytes)
}
