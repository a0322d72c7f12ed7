package yonder;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** A handle of bytes on one or more nodes. Atomics act on little-endian words at multiples of 8. */
public final class Region implements AutoCloseable {
  private record About(Optional<String> name, String owner, long size, Atomics atomics, boolean isDurable) {}

  final Handle handle;
  private final About about;

  Region(Fields fields) {
    this(fields.handle(), new About(
        fields.optional(Fields::text), fields.text(), fields.number(), fields.word(Atomics.class), fields.flag()));
  }

  private Region(Handle handle, About about) {
    this.handle = handle;
    this.about = about;
  }

  /** The same handle with another limit on the time of each operation. Closing either closes both. */
  public Region withTimeout(Duration timeout) {
    return new Region(handle.withTimeout(timeout), about);
  }

  /** Its name, if it has one. */
  public Optional<String> name() {
    return about.name;
  }

  /** The tenant that created it. */
  public String owner() {
    return about.owner;
  }

  /** Its size in bytes. */
  public long size() {
    return about.size;
  }

  /** What runs its atomics. */
  public Atomics atomics() {
    return about.atomics;
  }

  /** Whether it is backed by files. */
  public boolean isDurable() {
    return about.isDurable;
  }

  /** Fills an array with the bytes from an offset on. */
  public void read(long offset, byte[] into) {
    Native.read(handle, offset, into, Spans.of(0, into.length));
  }

  /** Fills a buffer. After a failure, bytes may arrive in pool memory until {@link Client#settle} returns. */
  public void read(long offset, ByteBuffer into) {
    Native.read(handle, offset, Spans.object(Spans.writable(into)), Spans.of(into));
  }

  /** Writes an array. Once this returns, every later operation of any client sees it. */
  public void write(long offset, byte[] from) {
    Native.write(handle, offset, from, Spans.of(0, from.length));
  }

  /** Writes a buffer. After a failure, pool memory must stay unchanged until {@link Client#settle} returns. */
  public void write(long offset, ByteBuffer from) {
    ByteBuffer bytes = Spans.readable(from);
    Native.write(handle, offset, Spans.object(bytes), Spans.of(bytes));
  }

  /** Adds to a word, and returns its former value. */
  public long fetchAdd(long offset, long add) {
    return Native.fetchAdd(handle, offset, add);
  }

  /** Sets a word if it is as expected, and returns its former value either way. */
  public long compareSwap(long offset, long expected, long value) {
    return Native.compareSwap(handle, offset, expected, value);
  }

  /** Starts a read, whose result is the buffer. */
  public CompletableFuture<ByteBuffer> readAsync(long offset, ByteBuffer into) {
    ByteBuffer window = Spans.writable(into).slice();
    return Task.start(() -> Native.startRead(handle, offset, Spans.object(window), Spans.of(window)), copied -> {
      window.put(copied.rest());
      return into;
    });
  }

  /** Starts a write. Pool memory must stay unchanged until it has ended, and other memory is copied now. */
  public CompletableFuture<Void> writeAsync(long offset, ByteBuffer from) {
    ByteBuffer bytes = Spans.readable(from);
    return Task.start(() -> Native.startWrite(handle, offset, Spans.object(bytes), Spans.of(bytes)));
  }

  /** Starts a {@link #fetchAdd}. */
  public CompletableFuture<Long> fetchAddAsync(long offset, long add) {
    return Task.start(() -> Native.startFetchAdd(handle, offset, add), Fields::number);
  }

  /** Starts a {@link #compareSwap}. */
  public CompletableFuture<Long> compareSwapAsync(long offset, long expected, long value) {
    return Task.start(() -> Native.startCompareSwap(handle, offset, expected, value), Fields::number);
  }

  /** Sets a range to one byte, at its holders. */
  public void fill(long offset, long length, byte value) {
    Native.fill(handle, offset, length, value);
  }

  /** Copies a range at its holders. The two may overlap, and must be of one client. */
  public void copyTo(long offset, long length, Region to, long toOffset) {
    Native.copy(handle, offset, length, to.handle, toOffset);
  }

  /** Moves it to a node while it is in use. */
  public void moveTo(String node) {
    Native.moveAll(handle, node);
  }

  /** The same for a range. */
  public void moveRangeTo(long offset, long length, String node) {
    Native.moveRange(handle, offset, length, node);
  }

  /** Returns once a range of a durable region would survive a loss of power. */
  public void persist(long offset, long length) {
    persistRanges(offset, length);
  }

  /** The same for pairs of an offset and a length, which wait for the disk together. */
  public void persistRanges(long... pairs) {
    if (pairs.length % 2 != 0) {
      throw new YonderException(YonderException.Kind.INVALID_INPUT, "the last offset has no length", false);
    }
    Native.persist(handle, pairs);
  }

  /** Gives another tenant exactly this access. */
  public void grant(String tenant, Access access) {
    Native.grant(handle, tenant, Settings.word(access));
  }

  /** Takes a tenant's access away, whatever it had open or in flight. */
  public void revoke(String tenant) {
    Native.revoke(handle, tenant);
  }

  /** Where it is and who may use it. */
  public RegionInfo info() {
    return new RegionInfo(new Fields(Native.regionInfo(handle)));
  }

  /** Where its bytes are, from first to last, and how this client reaches them. */
  public List<Placement> placement() {
    return new Fields(Native.placement(handle)).list(Placement::new);
  }

  /** Drops a range from this process's resident memory. It stays usable. */
  public void doneWith(long offset, long length) {
    Native.doneWith(handle, offset, length);
  }

  /** Frees the region, and makes every handle of it stale. */
  public void free() {
    Native.free(handle);
  }

  /** Closes the handle, which frees a region that has no name. Operations under way run to their end. */
  @Override
  public void close() {
    handle.close();
  }
}
