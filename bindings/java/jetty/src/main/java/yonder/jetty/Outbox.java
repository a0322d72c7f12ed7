package yonder.jetty;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.eclipse.jetty.io.EofException;
import org.eclipse.jetty.util.BufferUtil;
import yonder.Loan;
import yonder.YonderException;

/** The bytes that leave by one connection. One thread at a time flushes, while others report the peer's progress. */
final class Outbox {
  private static final int MOST_ITEMS = 64;

  private final Peer peer;
  private final Frame frame;
  private final Lender lender;
  private final AtomicInteger credit = new AtomicInteger(Frame.WINDOW);
  private final AtomicBoolean hasNews = new AtomicBoolean();
  private final AtomicBoolean isWaiting = new AtomicBoolean();
  private volatile Throwable failure;
  private volatile boolean isUnread;
  private boolean canLend = true;

  Outbox(Peer peer, Frame frame, Lender lender) {
    this.peer = peer;
    this.frame = frame;
    this.lender = lender;
  }

  /** True once all has been sent, and the buffers may be changed. */
  boolean flush(ByteBuffer... buffers) throws IOException {
    hasNews.set(false);
    for (;;) {
      // The other end says what it has read before it closes.
      boolean wasUnread = isUnread;
      long left = BufferUtil.remaining(buffers);
      if (failure != null) {
        throw new EofException(failure);
      }
      if (left == 0 && !lender.isLending()) {
        return true;
      }
      if (wasUnread) {
        throw new EofException("the other end has closed the connection");
      }
      if (left == 0 || !sendNext(buffers)) {
        return false;
      }
    }
  }

  /** Lends the first buffer, or sends a short message of what comes before the next that is worth a loan. */
  private boolean sendNext(ByteBuffer[] buffers) {
    List<ByteBuffer> items = new ArrayList<>();
    int room = Frame.MOST_SHORT;
    for (int index = 0; index < buffers.length && room > 0 && items.size() < MOST_ITEMS; index++) {
      ByteBuffer buffer = buffers[index];
      if (canLend && buffer.remaining() >= Frame.LEAST_LOAN) {
        return items.isEmpty() ? lend(buffer) : sendShort(buffers, items);
      }
      if (buffer.hasRemaining()) {
        int length = Math.min(room, buffer.remaining());
        items.add(buffer.slice(buffer.position(), length));
        room -= length;
      }
    }
    return sendShort(buffers, items);
  }

  private boolean sendShort(ByteBuffer[] buffers, List<ByteBuffer> first) {
    ByteBuffer[] items = first.toArray(new ByteBuffer[0]);
    int length = (int) BufferUtil.remaining(items);
    if (credit.get() < Frame.cost(length)) {
      return false;
    }
    credit.addAndGet(-Frame.cost(length));
    peer.post(frame.with(items));
    skip(buffers, length);
    return true;
  }

  private boolean lend(ByteBuffer buffer) {
    if (lender.isFull()) {
      return false;
    }
    long address = addressOf(buffer);
    int length = address != 0 ? buffer.remaining() : Math.min(Frame.STRIDE, buffer.remaining());
    canLend = lender.lend(buffer.slice(buffer.position(), length), address);
    buffer.position(buffer.position() + (canLend ? length : 0));
    return true;
  }

  private long addressOf(ByteBuffer buffer) {
    try {
      return Loan.addressOf(peer.client, buffer);
    } catch (YonderException closed) {
      // The message fails as well.
      return 0;
    }
  }

  private static void skip(ByteBuffer[] buffers, int count) {
    for (ByteBuffer buffer : buffers) {
      int length = Math.min(count, buffer.remaining());
      buffer.position(buffer.position() + length);
      count -= length;
    }
  }

  void addCredit(int more) {
    credit.addAndGet(more);
  }

  void markUnread() {
    isUnread = true;
  }

  /** Fails every later flush. */
  void fail(Throwable cause) {
    if (failure == null) {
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
