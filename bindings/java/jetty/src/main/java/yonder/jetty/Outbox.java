package yonder.jetty;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.eclipse.jetty.io.EofException;
import org.eclipse.jetty.util.BufferUtil;
import yonder.YonderException;

/** The bytes that leave by one connection. One thread at a time flushes, while others report the peer's progress. */
final class Outbox {
  private static final int MOST_ITEMS = 64;

  private final Peer peer;
  private final Frame frame;
  private final Runnable onProgress;
  private final AtomicInteger credit = new AtomicInteger(Frame.WINDOW);
  private final AtomicInteger pulls = new AtomicInteger();
  /** Those of the pulls that read the writer's own memory. */
  private final AtomicInteger loans = new AtomicInteger();
  private final AtomicBoolean hasNews = new AtomicBoolean();
  private final AtomicBoolean isWaiting = new AtomicBoolean();
  private volatile Throwable failure;
  /** What has been pulled still counts as written, though this news may come first. */
  private volatile boolean isUnread;
  private boolean canSendLong = true;

  Outbox(Peer peer, Frame frame, Runnable onProgress) {
    this.peer = peer;
    this.frame = frame;
    this.onProgress = onProgress;
  }

  /** True once all has been sent, and the buffers may be changed. */
  boolean flush(ByteBuffer... buffers) throws IOException {
    hasNews.set(false);
    for (;;) {
      // Read before the failure, which is set first when a loan ends badly.
      boolean isLending = isLending();
      if (failure != null) {
        throw new EofException(failure);
      }
      long left = BufferUtil.remaining(buffers);
      if (left == 0) {
        return !isLending;
      }
      if (isUnread) {
        throw new EofException("the other end has closed the connection");
      }
      if (!(left >= Frame.LEAST_LONG && canSendLong ? sendLong(buffers) : sendShort(buffers))) {
        return false;
      }
    }
  }

  private boolean sendShort(ByteBuffer[] buffers) {
    ByteBuffer[] items = first(buffers, Frame.MOST_SHORT);
    int length = (int) BufferUtil.remaining(items);
    if (credit.get() < Frame.cost(length)) {
      return false;
    }
    credit.addAndGet(-Frame.cost(length));
    peer.post(frame.with(items));
    skip(buffers, length);
    return true;
  }

  private boolean sendLong(ByteBuffer[] buffers) {
    ByteBuffer[] items = first(buffers, Frame.MOST_LONG);
    int length = (int) BufferUtil.remaining(items);
    if (length <= Frame.MOST_SHORT) {
      return sendShort(buffers);
    }
    if (pulls.get() == Frame.MOST_PULLS) {
      return false;
    }
    CompletableFuture<Void> pulled = peer.offer(frame.with(items));
    if (pulled.handle((nothing, cause) -> isForLackOfMemory(cause)).getNow(false)) {
      canSendLong = false;
      return true;
    }
    int lent = Stream.of(items).anyMatch(this::isPooled) ? 1 : 0;
    pulls.incrementAndGet();
    loans.addAndGet(lent);
    pulled.whenComplete((nothing, cause) -> {
      fail(cause);
      loans.addAndGet(-lent);
      pulls.decrementAndGet();
      onProgress.run();
    });
    skip(buffers, length);
    return true;
  }

  private boolean isPooled(ByteBuffer item) {
    try {
      return peer.client.isPooled(item);
    } catch (YonderException closed) {
      // The message fails as well.
      return true;
    }
  }

  private static boolean isForLackOfMemory(Throwable cause) {
    return cause instanceof YonderException failure && !failure.mayHaveHappened()
        && (failure.kind() == YonderException.Kind.OUT_OF_MEMORY || failure.kind() == YonderException.Kind.OVER_QUOTA);
  }

  /** Views of the first bytes. */
  private static ByteBuffer[] first(ByteBuffer[] buffers, int most) {
    List<ByteBuffer> items = new ArrayList<>();
    for (ByteBuffer buffer : buffers) {
      int length = Math.min(most, buffer.remaining());
      if (length > 0 && items.size() < MOST_ITEMS) {
        items.add(buffer.slice(buffer.position(), length));
        most -= length;
      }
    }
    return items.toArray(new ByteBuffer[0]);
  }

  private static void skip(ByteBuffer[] buffers, int count) {
    for (ByteBuffer buffer : buffers) {
      int length = Math.min(count, buffer.remaining());
      buffer.position(buffer.position() + length);
      count -= length;
    }
  }

  boolean isLending() {
    return loans.get() > 0;
  }

  void addCredit(int more) {
    credit.addAndGet(more);
  }

  void markUnread() {
    isUnread = true;
  }

  /** Fails every later flush, unless the cause is null. */
  void fail(Throwable cause) {
    if (cause != null && failure == null) {
      failure = cause;
    }
  }

  /** Notes that a flush waits. True if the caller should try it again now. */
  boolean await() {
    isWaiting.set(true);
    return hasNews.get() && isWaiting.getAndSet(false);
  }

  /** Notes that a flush could get further. True if the caller should try the one that waits. */
  boolean wake() {
    hasNews.set(true);
    return isWaiting.getAndSet(false);
  }
}
