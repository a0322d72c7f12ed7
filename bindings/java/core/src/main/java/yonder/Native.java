package yonder;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** The native library. A {@code byte[]} result is for {@link Fields}, and a {@code start} method gives a task. */
final class Native {
  static {
    load();
  }

  private Native() {}

  private static void load() {
    String given = System.getProperty("yonder.library");
    if (given != null) {
      System.load(Path.of(given).toAbsolutePath().toString());
      return;
    }
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    String platform = system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
    try (InputStream library = Native.class.getResourceAsStream(platform + "/libyonder_java.so")) {
      if (library == null) {
        throw new UnsatisfiedLinkError("this jar of Yonder has no native library for " + platform);
      }
      Path copy = Files.createTempFile("libyonder_java", ".so");
      try {
        try (OutputStream out = Files.newOutputStream(copy)) {
          // Every task of a job pays for this, and transferTo would make a thousand writes.
          byte[] block = new byte[256 << 10];
          for (int length; (length = library.readNBytes(block, 0, block.length)) > 0;) {
            out.write(block, 0, length);
          }
        }
        System.load(copy.toString());
      } finally {
        Files.delete(copy);
      }
    } catch (IOException cause) {
      throw new UnsatisfiedLinkError("cannot unpack Yonder's native library into java.io.tmpdir: " + cause);
    }
  }

  /** The library asks this while it waits. */
  static boolean isInterrupted() {
    return Thread.currentThread().isInterrupted();
  }

  /** The library throws through this. */
  static void fail(byte[] kind, byte[] message, boolean mayHaveHappened) {
    String name = new String(kind, UTF_8);
    if (name.equals("Null")) {
      throw new NullPointerException(new String(message, UTF_8));
    }
    throw new YonderException(YonderException.Kind.named(name), new String(message, UTF_8), mayHaveHappened);
  }

  static native void close(long id);
  static native void forget(long id);

  static native byte[] poll(long task);
  static native long awaitWoken();

  static native Object buffer(Handle client, long size);
  static native long address(Object buffer);
  static native void freeBuffer(long address);
  static native long poolAddress(Handle client, Object buffer, long span);

  static native byte[] attach(String[] settings);
  static native byte[] embed(String[] settings);
  static native byte[] reconnect(Handle client);
  static native void closeClient(long id);
  static native void settle(Handle client);
  static native void drain(Handle client, String node);
  static native void fence(Handle client, byte[] other);
  static native long watch(Handle client, byte[] other);
  static native byte[] formatIdentity(byte[] identity);
  static native byte[] parseClientId(String word);
  static native byte[] parseAddress(String word);

  static native byte[] create(Handle client, long size, String[] settings);
  static native byte[] open(Handle client, String name);
  static native byte[] openOrCreate(Handle client, long size, String[] settings);
  static native byte[] publish(Handle client, Object buffer, long span, String[] settings);
  static native byte[] expose(Handle client, Object buffer, long span, String[] settings);
  static native void freeNamed(Handle client, String name);
  static native void free(Handle region);
  static native void read(Handle region, long offset, Object into, long span);
  static native void write(Handle region, long offset, Object from, long span);
  static native long fetchAdd(Handle region, long offset, long add);
  static native long compareSwap(Handle region, long offset, long expected, long value);
  static native long startRead(Handle region, long offset, Object into, long span);
  static native long startWrite(Handle region, long offset, Object from, long span);
  static native long startFetchAdd(Handle region, long offset, long add);
  static native long startCompareSwap(Handle region, long offset, long expected, long value);
  static native void fill(Handle region, long offset, long length, long value);
  static native void copy(Handle from, long offset, long length, Handle to, long toOffset);
  static native void moveAll(Handle region, String node);
  static native void moveRange(Handle region, long offset, long length, String node);
  static native void persist(Handle region, long[] pairs);
  static native void grant(Handle region, String tenant, String access);
  static native void revoke(Handle region, String tenant);
  static native void doneWith(Handle region, long offset, long length);
  static native byte[] runBatch(boolean ordered, Handle[] regions, long[] words, Object[] buffers, byte[] staged);
  static native long startBatch(boolean ordered, Handle[] regions, long[] words, byte[] staged);

  static native byte[] connect(Handle client, String name);
  static native byte[] connectTo(Handle client, byte[] address);
  static native byte[] members(Handle target);
  static native byte[] link(Handle target);
  static native boolean isEncrypted(Handle target);
  static native byte[] call(Handle target, Object[] items, long[] words);
  static native long startCall(Handle target, Object[] items, long[] words);
  static native long startCallInto(Handle target, Object[] items, long[] words, Object into, long span);
  static native void send(Handle target, Object[] items, long[] words);
  static native long startSend(Handle target, Object[] items, long[] words);
  static native void flush(Handle target);
  static native byte[] callAll(Handle target, Object[] items, long[] words);
  static native byte[] sendAll(Handle target, Object[] items, long[] words);
  static native byte[] multicast(Handle[] targets, Object[] items, long[] words);

  static native byte[] serve(Handle client, String[] settings);
  static native byte[] receive(Handle service);
  static native byte[] tryReceive(Handle service);
  static native long startReceive(Handle service);
  static native byte[] receiveOffer(Handle service);
  static native void interrupt(Handle service);
  static native byte[] peek(Handle offer, long index);
  static native byte[] pull(Handle offer);
  static native byte[] pullInto(Handle offer, Object[] windows, long[] spans);
  static native void reply(Handle request, Object[] items, long[] words);
  static native long startReply(Handle request, Object[] items, long[] words);
  static native void refuse(Handle request, String reason);

  static native byte[] borrow(Handle offer, long index);
  static native void readLoan(Handle loan, long offset, Object into, long span);
  static native void beginLoanRead(Handle loan, long offset, Object into, long span);
  static native void finishLoanRead(Handle loan);

  static native long openLock(Handle client, String name);
  static native byte[] acquire(Handle lock);
  static native byte[] tryAcquire(Handle lock);
  static native void unlock(Handle lock, long fencingNumber);
  static native long lockWaiting(Handle lock);
  static native byte[] lockHome(Handle lock);
  static native long joinBarrier(Handle client, String name, long parties);
  static native long awaitBarrier(Handle barrier);
  static native long barrierWaiting(Handle barrier);

  static native byte[] getRecord(Handle client, String name);
  static native long putRecord(Handle client, String name, byte[] value, String[] terms);
  static native boolean deleteRecord(Handle client, String name, String[] terms);
  static native byte[] listRecords(Handle client, String prefix);
  static native long watchRecords(Handle client, String prefix);
  static native byte[] awaitChange(Handle watch, long timeout);
  static native long lease(Handle client, long duration);
  static native long leaseRemaining(Handle lease);
  static native boolean leaseHasEnded(Handle lease);
  static native void revokeLease(Handle lease);

  static native byte[] regions(Handle client);
  static native byte[] regionInfo(Handle region);
  static native byte[] placement(Handle region);
  static native byte[] services(Handle client);
  static native byte[] status(Handle client);
  static native byte[] tenants(Handle client);
  static native byte[] limits(Handle client, String tenant);
  static native void setLimits(Handle client, String tenant, String[] settings);
}
