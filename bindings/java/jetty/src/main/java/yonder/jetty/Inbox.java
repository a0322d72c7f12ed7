package yonder.jetty;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntConsumer;
import org.eclipse.jetty.io.EofException;
import org.eclipse.jetty.util.BufferUtil;
import yonder.Offer;
import yonder.jetty.Landings.Landed;

/**
 * The bytes that have come by one connection. A long message is pulled only once the one before it is being read,
 * so a slow reader holds up its own sender and nobody else.
 */
final class Inbox {
  /** The bytes of a short message, or the offer of a long one and its pull, which any one thread may run. */
  private record Arrival(Landed landed, Offer offer, FutureTask<Landed> pull) {}

  private final Queue<Arrival> arrivals = new ConcurrentLinkedQueue<>();
  private final Landings landings;
  private final Executor executor;
  private final IntConsumer giveCredit;
  private final AtomicInteger credit = new AtomicInteger(Frame.WINDOW);
  private final AtomicInteger offers = new AtomicInteger();
  /** Set after the last arrival. */
  private volatile boolean hasEnded;
  private volatile Throwable failure;

  /** Guards the rest. */
  private final Lock reading = new ReentrantLock();
  private volatile Landed current;
  private int owed;

  Inbox(Landings landings, Executor executor, IntConsumer giveCredit) {
    this.executor = executor;
    this.landings = landings;
    this.giveCredit = giveCredit;
  }

  void addShort(Offer offer) throws ProtocolException {
    Landed landed = landings.pull(offer);
    if (credit.addAndGet(-Frame.cost(landed.bytes().remaining())) < 0) {
      throw new ProtocolException("the other end has sent more than it has credit for");
    }
    if (landed.bytes().hasRemaining()) {
      add(new Arrival(landed, null, null));
    }
  }

  void addLong(Offer offer) throws ProtocolException {
    if (offers.incrementAndGet() > Frame.MOST_PULLS) {
      throw new ProtocolException("the other end has sent too many long messages");
    }
    add(new Arrival(null, offer, new FutureTask<>(() -> pull(offer))));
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
      } finally {
        reading.unlock();
      }
    }
  }

  boolean isReadable() {
    return current != null || !arrivals.isEmpty() || hasEnded || failure != null;
  }

  /** As {@link org.eclipse.jetty.io.EndPoint#fill}. */
  int fill(ByteBuffer into) throws IOException {
    reading.lock();
    try {
      boolean hadEnded = hasEnded;
      if (current == null) {
        current = next();
      }
      // Only now, since a sweep may have taken earlier arrivals, or the sender its memory back.
      if (failure != null) {
        throw new EofException(failure);
      }
      if (current == null) {
        return hadEnded ? -1 : 0;
      }
      int length = BufferUtil.append(into, current.bytes());
      if (!current.bytes().hasRemaining()) {
        release();
      }
      return length;
    } finally {
      reading.unlock();
      if (failure != null) {
        sweep();
      }
    }
  }

  private Landed next() throws IOException {
    Arrival next = arrivals.poll();
    if (next == null) {
      return null;
    }
    return next.offer == null ? credit(next.landed) : await(next.pull);
  }

  private Landed credit(Landed landed) {
    owed += Frame.cost(landed.bytes().remaining());
    if (owed >= Frame.WINDOW / 4) {
      credit.addAndGet(owed);
      giveCredit.accept(owed);
      owed = 0;
    }
    return landed;
  }

  /** Finishes a pull, and has another thread do the next while these bytes are read. */
  private Landed await(FutureTask<Landed> pull) throws IOException {
    try {
      pull.run();
      Landed landed = pull.get();
      Arrival following = arrivals.peek();
      if (following != null && following.pull != null) {
        executor.execute(following.pull);
      }
      return landed;
    } catch (ExecutionException | InterruptedException cause) {
      if (cause instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
      discard(cause);
      throw new EofException(cause);
    }
  }

  private Landed pull(Offer offer) {
    offers.decrementAndGet();
    return landings.pull(offer);
  }

  private void release() {
    if (current != null) {
      landings.giveBack(current);
      current = null;
    }
  }
}
