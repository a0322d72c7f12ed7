package yonder;

import java.nio.ByteBuffer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Direct buffers over pool memory, which goes back when they are collected. */
final class PoolMemory {
  private static final long LEAST_THRESHOLD = 256L << 20;
  private static final AtomicLong HELD = new AtomicLong();
  /** The collector does not feel this memory, so it is run whenever that has doubled. */
  private static volatile long threshold = LEAST_THRESHOLD;

  private PoolMemory() {}

  static ByteBuffer allocate(Handle client, int size) {
    if (HELD.get() > threshold) {
      collect();
    }
    for (;;) {
      try {
        return adopt((ByteBuffer) Native.buffer(client, size));
      } catch (YonderException failure) {
        boolean isFull = failure.kind() == YonderException.Kind.OUT_OF_MEMORY
            || failure.kind() == YonderException.Kind.OVER_QUOTA;
        if (!isFull || HELD.get() == 0 || !collect()) {
          throw failure;
        }
      }
    }
  }

  /** Slices and other views refer to the buffer that they came from, so it is collected last. */
  private static ByteBuffer adopt(ByteBuffer buffer) {
    long address = Native.address(buffer);
    int size = buffer.capacity();
    HELD.addAndGet(size);
    Handle.CLEANER.register(buffer, () -> {
      Native.freeBuffer(address);
      HELD.addAndGet(-size);
    });
    return buffer;
  }

  /** Whether any memory came back. The cleaner has its own thread, so this waits until that has gone quiet. */
  private static boolean collect() {
    long before = HELD.get();
    CountDownLatch cleaning = new CountDownLatch(1);
    Handle.CLEANER.register(new Object(), cleaning::countDown);
    System.gc();
    try {
      cleaning.await(1, TimeUnit.SECONDS);
      for (long seen = Long.MAX_VALUE; HELD.get() < seen;) {
        seen = HELD.get();
        Thread.sleep(50);
      }
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
    threshold = Math.max(LEAST_THRESHOLD, 2 * HELD.get());
    return HELD.get() < before;
  }
}
