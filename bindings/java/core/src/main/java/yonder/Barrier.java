package yonder;

import java.time.Duration;

/** One party of a named barrier. */
public final class Barrier implements AutoCloseable {
  private final Handle handle;

  Barrier(Handle handle) {
    this.handle = handle;
  }

  /** The same party with another limit on the time of each wait. Closing either closes both. */
  public Barrier withTimeout(Duration timeout) {
    return new Barrier(handle.withTimeout(timeout));
  }

  /** Waits until all parties do, and returns the number of the round, from 0. */
  public long await() {
    return Native.awaitBarrier(handle.forWait());
  }

  /** How many parties wait at this moment. */
  public int waiting() {
    return (int) Native.barrierWaiting(handle);
  }

  /** Leaves the barrier. Each other party's present or next wait fails once with {@code MEMBER_LOST}. */
  @Override
  public void close() {
    handle.close();
  }
}
