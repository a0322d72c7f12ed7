package yonder;

import java.lang.ref.Cleaner;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** The number of a native object. Natives take this and not the number, so it stays reachable during a call. */
final class Handle {
  static final Cleaner CLEANER = Cleaner.create();

  final long id;
  /** In nanoseconds. If negative, the object's own applies. */
  final long timeout;
  /** The handle whose collection lets go of the object. */
  private final Handle root;
  private final Cleaner.Cleanable cleanable;

  Handle(long id) {
    this.id = id;
    timeout = -1;
    root = this;
    cleanable = CLEANER.register(this, () -> Native.forget(id));
  }

  private Handle(Handle root, long timeout) {
    this.root = root;
    this.timeout = timeout;
    id = root.id;
    cleanable = null;
  }

  Handle withTimeout(Duration limit) {
    return new Handle(root, nanos(limit));
  }

  void close() {
    Native.close(id);
    root.cleanable.clean();
  }

  /** This, for a wait that must not begin on an interrupted thread. */
  Handle forWait() {
    if (Native.isInterrupted()) {
      throw new YonderException(YonderException.Kind.INTERRUPTED, "the wait was interrupted", false);
    }
    return this;
  }

  /** A time that is too long to count is no limit. */
  static long nanos(Duration time) {
    if (time.isNegative()) {
      throw new YonderException(YonderException.Kind.INVALID_INPUT, "the time " + time + " is negative", false);
    }
    return TimeUnit.NANOSECONDS.convert(time);
  }
}
