package yonder.jetty;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.eclipse.jetty.util.thread.Scheduler;
import yonder.YonderException;

/**
 * The loans of one connection. Making one takes several exchanges with the nodes. So a loan of pool memory is kept in
 * a slot for a while, and a write of the same bytes only names that.
 */
final class Lender {
  private static final long CHECK_MILLIS = 500;

  private static final class Loan {
    /** 0 for a copy. */
    final long address;
    final int length;
    /** Cancelling it takes the memory back. */
    final CompletableFuture<Void> life = new CompletableFuture<>();
    /** 0 if it is read only once. */
    int slot;
    long lastUse;

    Loan(long address, int length) {
      this.address = address;
      this.length = length;
    }
  }

  private final Peer peer;
  private final long connection;
  private final Scheduler scheduler;
  /** Has a permit for each loan that may yet be kept. */
  private final Semaphore room;
  private final Consumer<Throwable> onFailure;
  /** In the order in which they are read. */
  private final Queue<Loan> unread = new ConcurrentLinkedQueue<>();
  private final Loan[] slots = new Loan[Frame.SLOTS + 1];
  private long uses;
  private boolean isChecking;
  private boolean hasEnded;

  Lender(Peer peer, long connection, Scheduler scheduler, Semaphore room, Consumer<Throwable> onFailure) {
    this.peer = peer;
    this.connection = connection;
    this.scheduler = scheduler;
    this.room = room;
    this.onFailure = onFailure;
  }

  boolean isFull() {
    return unread.size() >= Frame.MOST_UNREAD;
  }

  /** Whether the other end has yet to read some of the writer's own memory. */
  boolean isLending() {
    return !unread.isEmpty() && unread.stream().anyMatch(loan -> loan.address != 0);
  }

  /** False if the node has no memory for a copy. */
  synchronized boolean lend(ByteBuffer bytes, long address) {
    Loan kept = find(address, bytes.remaining());
    Loan loan = kept != null ? kept : new Loan(address, bytes.remaining());
    loan.lastUse = ++uses;
    unread.add(loan);
    if (kept != null) {
      peer.post(new Frame(Frame.Kind.AGAIN, connection, loan.slot).with());
      return true;
    }
    if (hasEnded) {
      onFailure.accept(new IllegalStateException("the connection has been closed"));
      return true;
    }
    if (address != 0 && room.tryAcquire()) {
      keep(loan);
    }
    return offer(loan, bytes);
  }

  private Loan find(long address, int length) {
    for (Loan loan : slots) {
      if (loan != null && loan.address == address && loan.length == length && !loan.life.isDone()) {
        return loan;
      }
    }
    return null;
  }

  /** Takes the slot that has been unused the longest. There are more slots than loans can be unread. */
  private void keep(Loan loan) {
    loan.slot = 1;
    for (int slot = 2; slot < slots.length; slot++) {
      loan.slot = lastUseOf(slot) < lastUseOf(loan.slot) ? slot : loan.slot;
    }
    empty(loan.slot);
    slots[loan.slot] = loan;
    loan.life.whenComplete((nothing, cause) -> room.release());
    if (!isChecking) {
      checkLater();
    }
  }

  private long lastUseOf(int slot) {
    return slots[slot] == null ? 0 : slots[slot].lastUse;
  }

  private boolean offer(Loan loan, ByteBuffer bytes) {
    CompletableFuture<Void> received = peer.offer(new Frame(Frame.Kind.LOAN, connection, loan.slot).with(bytes));
    loan.life.whenComplete((nothing, cause) -> received.cancel(false));
    if (received.handle((nothing, cause) -> isForLackOfMemory(cause)).getNow(false)) {
      unread.remove(loan);
      loan.life.complete(null);
      return false;
    }
    received.whenComplete((nothing, cause) -> {
      if (loan.life.complete(null) && cause != null) {
        onFailure.accept(cause);
      }
    });
    return true;
  }

  private static boolean isForLackOfMemory(Throwable cause) {
    return cause instanceof YonderException failure && !failure.mayHaveHappened()
        && (failure.kind() == YonderException.Kind.OUT_OF_MEMORY || failure.kind() == YonderException.Kind.OVER_QUOTA);
  }

  /** The other end has read the oldest loan to its end. */
  void onRead() {
    Loan loan = unread.poll();
    if (loan != null && loan.slot == 0) {
      loan.life.cancel(false);
    }
  }

  private void checkLater() {
    long before = uses;
    isChecking = true;
    scheduler.schedule(() -> check(before), CHECK_MILLIS, TimeUnit.MILLISECONDS);
  }

  /** Ends the loans that have not been used since the last check, so that an evicted file's memory goes back. */
  private synchronized void check(long before) {
    isChecking = false;
    for (int slot = 1; slot < slots.length; slot++) {
      if (lastUseOf(slot) <= before && !unread.contains(slots[slot])) {
        empty(slot);
      }
    }
    if (Arrays.stream(slots).anyMatch(loan -> loan != null)) {
      checkLater();
    }
  }

  private void empty(int slot) {
    if (slots[slot] != null) {
      slots[slot].life.cancel(false);
      slots[slot] = null;
    }
  }

  /** Takes the writer's memory back. Copies count as written, so each is given an idle timeout to be read in. */
  synchronized void end(long idleMillis) {
    hasEnded = true;
    for (int slot = 1; slot < slots.length; slot++) {
      empty(slot);
    }
    for (Loan loan : unread) {
      if (loan.address != 0) {
        loan.life.cancel(false);
      } else if (idleMillis > 0) {
        loan.life.orTimeout(Frame.MOST_UNREAD * idleMillis, TimeUnit.MILLISECONDS);
      }
    }
  }
}
