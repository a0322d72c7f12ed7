package yonder;

import java.time.Duration;

/** Keeps records in the directory while this process runs and is in touch. */
public final class Lease implements AutoCloseable {
  final Handle handle;

  Lease(Handle handle) {
    this.handle = handle;
  }

  /** How long its records are sure to stay. This asks nobody. */
  public Duration remaining() {
    return Duration.ofNanos(Native.leaseRemaining(handle));
  }

  /** Whether any time remains. It turns false before anyone can see the records go. */
  public boolean isLive() {
    return !remaining().isZero();
  }

  /** Whether it is known that it will never be live again. */
  public boolean hasEnded() {
    return Native.leaseHasEnded(handle);
  }

  /** Ends it, and deletes its records together. */
  public void revoke() {
    Native.revokeLease(handle);
  }

  /** Revokes it. If that fails, its records go when it runs out. */
  @Override
  public void close() {
    handle.close();
  }
}
