package memorystore

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
	// An attempt that is cut off by the deadline has an unknown outcome, which is worse than a
	// refusal. So a refused call is repeated only if this much would be left after the server's delay.
	leastTimeToRetry = 100 * time.Millisecond
)

// backoff gives pauses that grow exponentially, with jitter so that clients retry out of step. Its
// zero value starts with the shortest.
type backoff struct {
	ceiling time.Duration
}

func (b *backoff) afterOutage() time.Duration {
	b.ceiling = min(max(2*b.ceiling, firstPause), longestPause)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}

// afterRefusal returns the server's delay and some more, but at most half of the time that it leaves.
func (b *backoff) afterRefusal(delay, timeLeft time.Duration) time.Duration {
	extra := b.afterOutage() + rand.N(delay)/2
	return delay + min(extra, (timeLeft-delay)/2)
}

// fits reports whether a call has the time to wait for the server's delay and to try again.
func fits(delay, timeLeft time.Duration) bool {
	return delay <= timeLeft-leastTimeToRetry
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}
