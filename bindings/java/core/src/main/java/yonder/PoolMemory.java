package yonder;

import java.lang.ref.PhantomReference;
import java.nio.ByteBuffer;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Direct buffers over pool memory, which goes back when they are collected. */
final class PoolMemory {
  private static final long LEAST_THRESHOLD = 256L << 20;
  private static final Set<Block> BLOCKS = ConcurrentHashMap.newKeySet();
  /** The bytes that have been taken, and given back, since the start. */
  private static final AtomicLong TAKEN = new AtomicLong();
  private static final AtomicLong FREED = new AtomicLong();
  /** The collector does not feel this memory, so it is run whenever that has doubled. */
  private static volatile long threshold = LEAST_THRESHOLD;

  /** A buffer's memory. Slices and other views refer to the buffer that they came from, so it is collected last. */
  private static final class Block extends PhantomReference<ByteBuffer> {
    private final long address;
    private final int size;

    Block(ByteBuffer buffer) {
      super(buffer, null);
      address = Native.address(buffer);
      size = buffer.capacity();
    }

    /** Returns once the memory is back, whichever thread began that. */
    synchronized void free() {
      if (BLOCKS.contains(this)) {
        Native.freeBuffer(address);
        FREED.addAndGet(size);
        BLOCKS.remove(this);
      }
    }
  }

  private PoolMemory() {}

  static ByteBuffer allocate(Handle client, int size) {
    if (held() > threshold) {
      collect();
    }
    for (;;) {
      long freed = FREED.get();
      try {
        return adopt((ByteBuffer) Native.buffer(client, size));
      } catch (YonderException failure) {
        boolean isFull = failure.kind() == YonderException.Kind.OUT_OF_MEMORY
            || failure.kind() == YonderException.Kind.OVER_QUOTA;
        if (isFull && held() > 0) {
          collect();
        }
        if (!isFull || FREED.get() == freed) {
          throw failure;
        }
      }
    }
  }

  private static long held() {
    return TAKEN.get() - FREED.get();
  }

  private static ByteBuffer adopt(ByteBuffer buffer) {
    Block block = new Block(buffer);
    BLOCKS.add(block);
    TAKEN.addAndGet(block.size);
    Handle.CLEANER.register(buffer, block::free);
    return buffer;
  }

  /** Frees the garbage on this thread, since nothing says when the cleaner's will have done so. */
  private static void collect() {
    System.gc();
    for (Block block : BLOCKS) {
      if (block.refersTo(null) && !Thread.currentThread().isInterrupted()) {
        block.free();
      }
    }
    threshold = Math.max(LEAST_THRESHOLD, 2 * held());
  }
}
