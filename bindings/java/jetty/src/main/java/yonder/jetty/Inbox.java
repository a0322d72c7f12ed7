package yonder.jetty;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.ObjIntConsumer;
import org.eclipse.jetty.io.EofException;
import org.eclipse.jetty.util.BufferUtil;
import yonder.Offer;
import yonder.YonderException;
import yonder.jetty.Landings.Landed;

/**
 * The bytes that have come by one connection. A loan is pulled only as it is read, so a slow reader holds up its own
 * sender and nobody else.
 */
final class Inbox {
  /** The bytes of a short message; or a loan's slot, with its offer unless the slot has it already. */
  private record Arrival(Landed landed, int slot, Offer offer) {}

  private final Queue<Arrival> arrivals = new ConcurrentLinkedQueue<>();
  private final Landings landings;
  /** Sends the other end a frame, with its number. */
  private final ObjIntConsumer<Frame.Kind> tell;
  private final AtomicInteger credit = new AtomicInteger(Frame.WINDOW);
  private final AtomicInteger loans = new AtomicInteger();
  /** Set after the last arrival. */
  private volatile boolean hasEnded;
  private volatile Throwable failure;

  /** Guards the rest. */
  private final Lock reading = new ReentrantLock();
  private final Borrower borrower;
  private volatile Landed current;
  private volatile Pull pull;
  private int owed;
  private int untold;

  Inbox(Landings landings, ObjIntConsumer<Frame.Kind> tell) {
    this.landings = landings;
    this.tell = tell;
    borrower = new Borrower(landings);
  }

  void addShort(Offer offer) throws ProtocolException {
    Landed landed = landings.pull(offer);
    if (credit.addAndGet(-Frame.cost(landed.bytes().remaining())) < 0) {
      throw new ProtocolException("the other end has sent more than it has credit for");
    }
    if (landed.bytes().hasRemaining()) {
      add(new Arrival(landed, 0, null));
    }
  }

  /** The offer is null if the slot's loan is to be read again. */
  void addLoan(int slot, Offer offer) throws ProtocolException {
    if (slot < 0 || slot > Frame.SLOTS) {
      throw new ProtocolException("there is no slot " + slot);
    }
    if (loans.incrementAndGet() > Frame.MOST_UNREAD) {
      throw new ProtocolException("the other end has made too many loans");
    }
    add(new Arrival(null, slot, offer));
  }

  private void add(Arrival arrival) {
    arrivals.add(arrival);
    if (failure != null) {
      sweep();
    }
  }

  /** Nothing more comes. */
  void end() {
    hasEnded = true;
  }

  /** Drops what has yet to be read, and makes reading fail. */
  void discard(Throwable cause) {
    failure = cause;
    sweep();
  }

  private void sweep() {
    for (Arrival arrival = arrivals.poll(); arrival != null; arrival = arrivals.poll()) {
      if (arrival.offer != null) {
        arrival.offer.close();
      }
    }
    // Otherwise the reader does it on its way out.
    if (reading.tryLock()) {
      try {
        release();
        pull = null;
        borrower.emptyAll();
      } finally {
        reading.unlock();
      }
    }
  }

  boolean isReadable() {
    return current != null || pull != null || !arrivals.isEmpty() || hasEnded || failure != null;
  }

  /** As {@link org.eclipse.jetty.io.EndPoint#fill}. */
  int fill(ByteBuffer into) throws IOException {
    reading.lock();
    try {
      boolean hadEnded = hasEnded;
      if (current == null && pull == null) {
        takeNext();
      }
      int length = pull != null ? fillFromLoan(into) : current != null ? fillFromMessage(into) : hadEnded ? -1 : 0;
      // Only now, since a sweep may have taken earlier arrivals, or the sender its memory back.
      if (failure != null) {
        throw new EofException(failure);
      }
      return length;
    } catch (ProtocolException | YonderException cause) {
      failure = cause;
      throw new EofException(cause);
    } finally {
      reading.unlock();
      if (failure != null) {
        sweep();
      }
    }
  }

  private void takeNext() throws ProtocolException {
    Arrival next = arrivals.poll();
    if (next != null && next.landed == null) {
      pull = borrower.pull(next.slot, next.offer);
    } else if (next != null) {
      current = next.landed;
      owed += Frame.cost(current.bytes().remaining());
    }
    if (owed >= Frame.WINDOW / 4) {
      credit.addAndGet(owed);
      tell.accept(Frame.Kind.CREDIT, owed);
      owed = 0;
    }
  }

  private int fillFromMessage(ByteBuffer into) {
    int length = BufferUtil.append(into, current.bytes());
    if (!current.bytes().hasRemaining()) {
      release();
    }
    return length;
  }

  private int fillFromLoan(ByteBuffer into) {
    int length = pull.fill(into);
    untold += length;
    if (pull.isDone()) {
      pull = null;
      untold = 0;
      loans.decrementAndGet();
      tell.accept(Frame.Kind.READ, 0);
      borrower.empty(0);
    } else if (untold >= Frame.STRIDE) {
      untold = 0;
      tell.accept(Frame.Kind.CREDIT, 0);
    }
    return length;
  }

  private void release() {
    if (current != null) {
      landings.giveBack(current.landing());
      current = null;
    }
  }
}
