package yonder;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** Operations on any regions, which share system calls and doorbells. One thread at a time may build it. */
public final class Batch {
  /** The native library knows these by their order. */
  private enum Kind { READ, WRITE, FETCH_ADD, COMPARE_SWAP }

  private record Operation(Kind kind, Handle region, long offset, ByteBuffer bytes, long first, long second) {
    int length() {
      return bytes == null ? Long.BYTES : bytes.remaining();
    }
  }

  private final List<Operation> operations = new ArrayList<>();
  private final boolean isOrdered;

  /** A batch whose operations take effect in any order. */
  public Batch() {
    this(false);
  }

  private Batch(boolean isOrdered) {
    this.isOrdered = isOrdered;
  }

  /** A batch in which each operation takes effect after the one before, and none after one that failed. */
  public static Batch ordered() {
    return new Batch(true);
  }

  /** Adds a read. */
  public Batch read(Region region, long offset, ByteBuffer into) {
    return add(new Operation(Kind.READ, region.handle, offset, Spans.writable(into).slice(), 0, 0));
  }

  /** Adds a write, of what the buffer holds when the batch runs. */
  public Batch write(Region region, long offset, ByteBuffer from) {
    return add(new Operation(Kind.WRITE, region.handle, offset, from.slice(), 0, 0));
  }

  /** Adds a {@link Region#fetchAdd}. */
  public Batch fetchAdd(Region region, long offset, long add) {
    return add(new Operation(Kind.FETCH_ADD, region.handle, offset, null, add, 0));
  }

  /** Adds a {@link Region#compareSwap}. */
  public Batch compareSwap(Region region, long offset, long expected, long value) {
    return add(new Operation(Kind.COMPARE_SWAP, region.handle, offset, null, expected, value));
  }

  private Batch add(Operation operation) {
    operations.add(operation);
    return this;
  }

  /** Runs it, as often as needed, and returns the former values of its atomics in their order. */
  public long[] run() {
    Run run = new Run(operations, true);
    return run.finish(new Fields(Native.runBatch(isOrdered, run.regions, run.words, run.direct, run.staged)));
  }

  /** Starts a {@link #run}, which copies every buffer. */
  public CompletableFuture<long[]> runAsync() {
    if (operations.isEmpty()) {
      return CompletableFuture.completedFuture(new long[0]);
    }
    Run run = new Run(operations, false);
    return Task.start(() -> Native.startBatch(isOrdered, run.regions, run.words, run.staged), run::finish);
  }

  /** The operations as the native library takes them. What it does not use in place is staged in one array. */
  private static final class Run {
    private final List<Operation> operations;
    private final Handle[] regions;
    private final Object[] direct;
    private final long[] words;
    private final byte[] staged;

    Run(List<Operation> all, boolean usesDirect) {
      operations = List.copyOf(all);
      regions = operations.stream().map(Operation::region).toArray(Handle[]::new);
      direct = operations.stream().map(Operation::bytes)
          .map(bytes -> usesDirect && bytes != null && bytes.isDirect() ? bytes : null).toArray();
      long length = IntStream.range(0, direct.length).filter(index -> direct[index] == null)
          .mapToLong(index -> operations.get(index).length()).sum();
      if (length >= Integer.MAX_VALUE) {
        throw new YonderException(YonderException.Kind.TOO_LARGE, "a batch cannot copy " + length + " bytes", false);
      }
      staged = new byte[(int) length];
      words = describe();
    }

    private long[] describe() {
      ByteBuffer staging = ByteBuffer.wrap(staged);
      LongBuffer all = LongBuffer.allocate(5 * direct.length);
      for (int index = 0; index < direct.length; index++) {
        Operation it = operations.get(index);
        long span = direct[index] == null ? stage(it, staging) : Spans.of(it.bytes);
        all.put(it.kind.ordinal()).put(it.offset).put(span).put(it.first).put(it.second);
      }
      return all.array();
    }

    private static long stage(Operation operation, ByteBuffer staging) {
      int start = staging.position();
      if (operation.kind == Kind.WRITE) {
        staging.put(start, operation.bytes, 0, operation.length());
      }
      staging.position(start + operation.length());
      return Spans.of(start, operation.length());
    }

    long[] finish(Fields result) {
      LongStream.Builder formers = LongStream.builder();
      for (int index = 0; index < direct.length; index++) {
        Operation it = operations.get(index);
        if (direct[index] == null) {
          ByteBuffer bytes = result.slice(it.length());
          if (it.kind == Kind.READ) {
            it.bytes.duplicate().put(bytes);
          } else if (it.bytes == null) {
            formers.add(bytes.order(ByteOrder.LITTLE_ENDIAN).getLong());
          }
        }
      }
      return formers.build().toArray();
    }
  }
}
